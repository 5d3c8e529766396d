"""One look for every figure, and one colour for each surrogate."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairexp.storage import atomic

# Okabe and Ito's palette, which people with the common kinds of colour blindness can tell apart.
COLOURS = {
    "logsig_diff": "#0072B2",
    "logsig_sum": "#009E73",
    "sigmoid": "#CC79A7",
    "linear": "#D55E00",
    "relu_diff": "#E69F00",
    "hinge_sum": "#56B4E9",
    "reweigh": "#000000",
}
# For other methods, from Paul Tol's muted and bright schemes.
SPARE_COLOURS = ["#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#8C510A", "#EE6677", "#117733"]
GREY = "#666666"
PAGE_WIDTH = 7.2  # inches

_TITLES = {
    "adult": "Adult",
    "compas": "COMPAS",
    "celeba": "CelebA",
    "fotw": "FOTW",
    "yelp": "Yelp",
    "tweets": "Tweets",
}
_CRITERIA = {
    "dp": "demographic parity",
    "eo_fpr": "equal FPR",
    "eo_tpr": "equal TPR",
    "equalized_odds": "equalised odds",
}
_LOOK: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a column named $x_1$ stays text
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def saved_figure(stem: Path, height: float, width: float = PAGE_WIDTH) -> Iterator[Figure]:
    """Yield an empty figure, then write it as `stem`.png and `stem`.pdf."""
    with matplotlib.rc_context(_LOOK):
        figure = Figure((width, height), layout="constrained")
        yield figure
        for suffix, metadata in ((".png", None), (".pdf", {"CreationDate": None})):
            with atomic(stem.with_suffix(suffix)) as scratch:
                figure.savefig(scratch, dpi=220, metadata=metadata)


def colour(surrogate: str) -> str:
    return COLOURS.get(surrogate, GREY)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """Assign a colour to each name. The paper's surrogates keep their fixed colours, and come first."""
    present = dict.fromkeys(names)
    spare = cycle(SPARE_COLOURS)
    known = {name: shade for name, shade in COLOURS.items() if name in present}
    return known | {name: next(spare) for name in present if name not in known}


def data_title(name: str) -> str:
    return _TITLES.get(name, name)


def title(config: dict[str, Any]) -> str:
    return f"{data_title(config['data']['name'])}, {_CRITERIA.get(config['criterion'], config['criterion'])}"


def key(label: str, color: str = GREY, **look: Any) -> Line2D:
    """An entry for a legend. With a marker it has no line."""
    look.setdefault("linestyle", "none" if "marker" in look else "-")
    return Line2D([], [], label=label, color=color, **look)


def plain_number(value: float, _: object = None) -> str:
    """Format a tick of a log axis without mathtext, which the default formatter needs."""
    return f"{value:g}".replace("-", "−")
