# @package _global_
defaults:
  - override /backbone: transformer

data:
  name: yelp
  _target_: fairexp.data.yelp.Yelp
  path: null  # the folder of the review and user files; null is data_dir/yelp
  gender_path: null  # a table of gender by user_id or name; null infers it from first names
  users: 5000  # keep the authors with most reviews; null keeps all
  max_length: 512
  val: 0.05
  test: 0.05
