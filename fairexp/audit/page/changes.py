"""In words: the other models that were tried, and who would pay for a change."""

from fairexp.audit.findings.effects import Effect
from fairexp.audit.page.wording import Finding, in_a_row, percent, plain, quoted, ratio, sentences, thousands
from fairexp.audit.remedies.alternatives import Alternatives, Candidate
from fairexp.audit.remedies.losers import Move, lowest_ratio, moves_of, worst_loser
from fairexp.metrics.counts import UNKNOWN_NAME

MODEL_NAMES = {"linear": "A linear model", "trees": "Boosted trees"}


def title_of(candidate: Candidate) -> str:
    if (recipe := candidate.recipe) is None:
        return f"Full repair by {candidate.repaired}"
    name = "The audited model with a correction" if recipe.corrects else MODEL_NAMES[recipe.backbone]
    if recipe.dropped:
        return f"{name} without {in_a_row(list(map(quoted, recipe.dropped)))}"
    if recipe.ratio is None:
        return f"{name}, with no aim for the ratio"
    return f"{name}, trained for a ratio of {plain(recipe.ratio)}"


def name_of(move: Move) -> str:
    return f"people of unknown {move.attribute}" if move.group == UNKNOWN_NAME else quoted(move.group)


def loser_sentence(effect: Effect) -> str:
    moves = moves_of(effect)
    loser, lowest = worst_loser(moves), lowest_ratio(moves).large
    return sentences(
        f"The largest loss falls on {_fall(loser.large)}." if loser.large else "",
        f"Among small or unknown groups, it falls on {_fall(loser.small)}." if loser.small else "",
        "" if loser.large or loser.small else "No group’s share falls.",
        f"The lowest ratio of any group or intersection is then {ratio(lowest.ratio)}, for {name_of(lowest)}."
        if lowest and effect.side_effects
        else "",
    )


def alternatives_finding(found: Alternatives) -> Finding:
    narrower = [each for each in found.candidates if each.is_surely_narrower]
    tried = f"of the {len(found.candidates)} other models tried"
    if not narrower:
        return Finding(
            f"None {tried} narrows the gap by more than chance would explain.",
            "That does not show that no model could.",
        )
    level = sum(each.effect.accuracy_change.high >= 0 for each in narrower)
    losses = [(move, each) for each in narrower if (move := worst_loser(moves_of(each.effect)).large)]
    worst = min(losses, key=lambda loss: loss[0].change, default=None)
    return Finding(
        f"{len(narrower)} {tried} {'narrows' if len(narrower) == 1 else 'narrow'} the gap by more than "
        "chance would explain.",
        sentences(
            f"The largest loss under any of those falls on {_fall(worst[0])}." if worst else "",
            f"For {level} of those, no loss of accuracy is clear."
            if level
            else "Each of those is less accurate than the audited model.",
        ),
    )


def _fall(move: Move) -> str:
    return f"{name_of(move)}, from {percent(move.before)} selected to {percent(move.after)} of {thousands(move.n)}"
