"""Figure 2: the surrogate gap against lam and against the true gap, with lam* marked."""

from pathlib import Path

from matplotlib.axes import Axes

from fairexp.figures.style import GREY, colour, key, plain_number, saved_figure, title
from fairexp.metrics.status import DEGENERATE
from fairexp.runs.record import RunRecord


def draw_degeneracy(cases: list[list[RunRecord]], stem: Path) -> None:
    """Each case is one data set's runs, with the surrogate that degenerates first."""
    with saved_figure(stem, 4.6) as figure:
        for (by_lam, by_gap), records in zip(
            figure.subplots(len(cases), 2, sharey="row"), cases, strict=True
        ):
            for record in records:
                _curve(by_lam, record, "lam")
                _curve(by_gap, record, "gap")
            _mark_critical_lam(by_lam, by_gap, records[0])
            by_gap.axvline(0, color=GREY, linewidth=0.5)
            by_lam.set_yscale("symlog", linthresh=10, linscale=5)
            by_lam.yaxis.set_major_formatter(plain_number)
            by_lam.set_yticks([-1000, -100, -10, -5, 0, 5])
            by_lam.set_ylim(min(-10, 2 * min(run.rows()["surrogate_gap"].min() for run in records)), 5)
            for axes in (by_lam, by_gap):
                axes.locator_params("x", nbins=5)
            by_lam.set(xlabel="lam", ylabel="surrogate gap (log below −10)")
            by_lam.set_title(title(records[0].info.config), loc="left", fontweight="bold")
            by_gap.set_xlabel("true gap on the training rows")
        names = dict.fromkeys(record.info.config["surrogate"] for records in cases for record in records)
        handles = [key(name, colour(name)) for name in names]
        handles += [key("last model below lam*", "black", marker="o", fillstyle="none", markersize=7)]
        figure.legend(handles=[*handles, key("degenerate", marker="x")], loc="outside lower center", ncols=5)


def _curve(axes: Axes, record: RunRecord, against: str) -> None:
    train = record.rows()
    shade = colour(record.info.config["surrogate"])
    sound = train["status"] != DEGENERATE
    axes.plot(train[against], train["surrogate_gap"], color=shade, linestyle=":", linewidth=0.7)
    axes.plot(train[against].where(sound), train["surrogate_gap"], ".-", color=shade, markersize=3)
    axes.plot(train[against][~sound], train["surrogate_gap"][~sound], "x", color=shade)


def _mark_critical_lam(by_lam: Axes, by_gap: Axes, record: RunRecord) -> None:
    critical = record.info.critical_lam
    if critical is None:
        return
    by_lam.axvline(critical.lam, color="black", linestyle="--", linewidth=0.7)
    on_the_left = critical.lam > sum(by_lam.get_xlim()) / 2
    by_lam.annotate(
        f"lam* = {critical.lam:.3f}, from\n{critical.feature}",
        (critical.lam, 0.35),
        xycoords=("data", "axes fraction"),
        xytext=(-5 if on_the_left else 22, 0),
        textcoords="offset points",
        ha="right" if on_the_left else "left",
        fontsize=7,
    )
    last = record.rows().query("lam <= @critical.lam").iloc[-1]
    for axes, against in ((by_lam, "lam"), (by_gap, "gap")):
        axes.plot(last[against], last["surrogate_gap"], "o", color="black", fillstyle="none", markersize=7)
