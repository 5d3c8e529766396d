# @package _global_
criterion: equalized_odds
