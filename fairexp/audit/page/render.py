"""Fill the templates, and inline every script and style so that the page is one file."""

from dataclasses import replace
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from fairexp.audit.cautions import for_readers
from fairexp.audit.findings.drift import LARGE_DRIFT
from fairexp.audit.findings.effects import CONFIDENCE, RATES
from fairexp.audit.findings.proxies import SIGNIFICANCE
from fairexp.audit.findings.watch import EVERYONE
from fairexp.audit.findings.within import ADJUSTED
from fairexp.audit.page import changes, findings, summary, targets, timelines, wording
from fairexp.audit.page.commands import NEW_ROWS, Commands
from fairexp.audit.page.payload import payload_of, svg_points
from fairexp.audit.remedies import leniency, losers, repair_study
from fairexp.audit.remedies.parity import implied_ppv
from fairexp.audit.sources import models
from fairexp.audit.sources.context import context_of
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.metrics.counts import share
from fairexp.metrics.groups import conditions_of
from fairexp.storage import digest

SCRIPTS = [
    "numbers.js",
    "sentences.js",
    "costs.js",
    "charts.js",
    "decision.js",
    "state.js",
    "layout.js",
    "page.js",
]
FILTERS = ["decimal", "in_a_row", "p_value", "percent", "plain", "points", "quoted", "ratio", "thousands"]
MOST = {
    "training_rows": models.MAX_TRAINING_ROWS,
    "groups_to_predict": repair_study.MAX_GROUPS_TO_PREDICT,
    "curves": 12,
    "map_columns": 24,
    "proxies": 10,
    "empty_columns": 5,
    "drift": 8,
    "open_levels": 8,
    "levels": 200,
}


def render_page(audit: Audit, commands: Commands | None) -> str:
    static, payload = files(__package__) / "static", payload_of(audit, commands)
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    has_sliders = any(attribute["remedies"] for attribute in payload["attributes"])
    return (
        _environment()
        .get_template("report.html.j2")
        .render(
            **_shared(audit),
            other_findings={
                study.rows.name: findings.other_findings(audit, study) for study in audit.studies
            },
            fragility=findings.fragility_finding(audit.headlines[0]) if audit.headlines else None,
            timelines=timelines.timelines_of(audit),
            summary=render_summary(audit),
            large_drift=LARGE_DRIFT,
            everyone_name=EVERYONE,
            adjusted_name=ADJUSTED,
            panels=[_panel(audit, study) for study in audit.studies],
            column_map=_map(audit) if audit.audited.has_features else None,
            payload=payload,
            page_id=digest(payload),
            rate_titles={rate: conditions_of(criterion)[0].title for rate, criterion in RATES.items()},
            new_rows=NEW_ROWS,
            significance=SIGNIFICANCE,
            most=MOST,
            min_rows_to_fit=leniency.MIN_ROWS_TO_FIT,
            style=(static / "report.css").read_text(encoding="utf-8"),
            plotly=plotly.read_text(encoding="utf-8") if has_sliders else "",
            script="\n".join((static / name).read_text(encoding="utf-8") for name in SCRIPTS),
        )
    )


def render_summary(audit: Audit) -> str:
    """The model card, of at most two printed pages. It has no script."""
    style = (files(__package__) / "static" / "summary.css").read_text(encoding="utf-8")
    template = _environment().get_template("summary.html.j2")
    return template.render(**_shared(audit), card=summary.card_of(audit), style=style)


def _shared(audit: Audit) -> dict[str, Any]:
    audited, batches = audit.audited, audit.audited.origin.files
    people = audited.everyone.sample.take(audited.everyone.scored).people
    title = " to ".join(dict.fromkeys(batches[:1] + batches[-1:])) or context_of(audited.data).title
    return {
        "audit": audit,
        "audited": audited,
        "title": audit.options.title or title,
        "trained_on": context_of(audited.data).title,
        "today": date.today().isoformat(),
        "people": None if people is None else len(np.unique(people)),
        "words": wording.LabelWords.of(audit),
        "cautions": list(map(for_readers, audit.cautions)),
        "ratio_findings": findings.ratio_findings(audit),
        "stand_ins": findings.stand_ins(audit),
        "promise": targets.promise_finding(audited),
        "watch_finding": audit.watch and targets.watch_finding(audited, audit.watch),
        "alternatives_finding": audit.alternatives and changes.alternatives_finding(audit.alternatives),
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {name: getattr(wording, name) for name in FILTERS}
    environment.filters |= {"records": lambda table: table.to_dict("records"), "title_of": changes.title_of}
    environment.filters |= {"name_of": changes.name_of, "moves_of": losers.moves_of}
    environment.filters |= {"worst_loser": losers.worst_loser, "lowest_ratio": losers.lowest_ratio}
    environment.filters["svg_points"] = svg_points
    environment.tests["nan"] = pd.isna
    return environment


def _panel(audit: Audit, study: AttributeStudy) -> dict[str, Any]:
    rows = study.rows
    blanks = [own.to_dict("records") for _, own in study.missing.groupby("column", sort=False)]
    return {
        "name": rows.name,
        "study": study,
        "groups": _groups(study).to_dict("records"),
        "curves": [code for code in rows.largest(MOST["curves"]) if code in study.curves],
        "unknown": round(rows.sample.by_cell(None)[-1].sum()),
        "proxies": audit.proxies[audit.proxies["attribute"] == rows.name].to_dict("records"),
        "missing": blanks,
    }


def _groups(study: AttributeStudy) -> pd.DataFrame:
    """The known groups' rates, and the PPV that each would have if all made the model's overall errors.

    Here the wanted decision counts as the positive one, so that every rate runs one way.
    """
    rows = study.rows
    sample = replace(rows.sample, labels=1 * (rows.sample.labels == rows.wanted))
    counts, truth = sample.counts(rows.decisions == rows.wanted), sample.counts(sample.labels == 1)
    prevalence, (low, high) = (
        truth.rates("selection_rate"),
        truth.limits("selection_rate", (1 - CONFIDENCE) / 2),
    )
    overall = counts.table[:-1].sum(axis=0)
    fpr, tpr = share(overall[:, 1], overall.sum(axis=1))
    table = counts.by_group(CONFIDENCE).iloc[: len(rows.names)]
    table = table.assign(prevalence=prevalence, prevalence_low=low, prevalence_high=high)
    return table.assign(
        judged=rows.judged,
        is_small=table["n"] < rows.min_group_rows,
        implied_ppv=implied_ppv(prevalence, fpr, 1 - tpr),
    )


def _map(audit: Audit) -> list[tuple[str, list[dict[str, Any]]]]:
    """Each column with its links to those above it. A wide table keeps the columns closest to a sensitive one."""
    sensitive = [attribute.name for attribute in audit.audited.attributes]
    closest = audit.proxies.sort_values("nmi", ascending=False, kind="stable")["column"].unique()
    columns = sensitive + [name for name in closest if name not in sensitive][: MOST["map_columns"]]
    columns += filter(None, [audit.audited.target])
    pairs = audit.pairs[audit.pairs["first"].isin(columns) & audit.pairs["second"].isin(columns)]
    # Most links are weak. By its root, a weak one can still be told from none.
    shaded = pairs.assign(shade=np.sqrt(pairs["nmi"].fillna(0))).to_dict("records")
    links = {frozenset((pair["first"], pair["second"])): pair for pair in shaded}
    return [
        (name, [links[frozenset((name, other))] for other in columns[:place]])
        for place, name in enumerate(columns)
    ]
