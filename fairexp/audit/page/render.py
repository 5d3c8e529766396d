"""Fill the templates, and inline every script and style so that the page is one file."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from fairexp.audit import classifiers, impact, leniency
from fairexp.audit.context import context_of
from fairexp.audit.outcomes import CONFIDENCE, RATES
from fairexp.audit.page import wording
from fairexp.audit.page.commands import NEW_ROWS, Commands
from fairexp.audit.page.findings import findings_of
from fairexp.audit.page.payload import MAX_MAP_COLUMNS, payload_of
from fairexp.audit.parity import implied_ppv
from fairexp.audit.proxies import SIGNIFICANCE
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.audit.subject import FOLDS
from fairexp.groups import conditions_of
from fairexp.metrics.counts import share
from fairexp.metrics.intervals import wilson

SCRIPTS = ["numbers.js", "sentences.js", "charts.js", "decision.js", "page.js"]
MAX_PROXIES_LISTED = 10
MAX_EMPTY_COLUMNS_LISTED = 8


def render_page(audit: Audit, commands: Commands) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        name: getattr(wording, name) for name in ("percent", "points", "ratio", "p_value", "quoted")
    }
    environment.filters["thousands"] = lambda number: f"{number:,.0f}"
    environment.tests["nan"] = lambda number: bool(np.isnan(number))
    static, words = files(__package__) / "static", wording.LabelWords.of(audit)
    return environment.get_template("report.html.j2").render(
        audit=audit,
        subject=audit.subject,
        title=context_of(audit.subject.data).title,
        words=words,
        panels=[_panel(audit, study, words) for study in audit.studies],
        payload=payload_of(audit, commands),
        rate_titles={rate: conditions_of(criterion)[0].title for rate, criterion in RATES.items()},
        new_rows=NEW_ROWS,
        significance=SIGNIFICANCE,
        folds=FOLDS,
        most={
            "training_rows": classifiers.MAX_TRAINING_ROWS,
            "groups_to_predict": impact.MAX_GROUPS_TO_PREDICT,
            "map_columns": MAX_MAP_COLUMNS,
            "proxies": MAX_PROXIES_LISTED,
        },
        min_rows_to_fit=leniency.MIN_ROWS_TO_FIT,
        style=(static / "report.css").read_text(encoding="utf-8"),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        script="\n".join((static / name).read_text(encoding="utf-8") for name in SCRIPTS),
    )


def _panel(audit: Audit, study: AttributeStudy, words: wording.LabelWords) -> dict[str, Any]:
    proxies = audit.proxies[audit.proxies["attribute"] == study.attribute.name]
    groups, drawn = _groups(study), study.drawn
    empty = study.missing[study.missing["group"].isin(groups["group"].iloc[drawn])]
    return {
        "name": study.attribute.name,
        "study": study,
        "findings": findings_of(study, proxies, words),
        "groups": groups.to_dict("records"),
        "drawn": drawn,
        "unknown": round(study.audited.changes[-1].sum()),
        "proxies": proxies.to_dict("records"),
        "missing": [rows.to_dict("records") for _, rows in empty.groupby("column", sort=False)][
            :MAX_EMPTY_COLUMNS_LISTED
        ],
        "empty_columns": study.missing["column"].nunique(),
    }


def _groups(study: AttributeStudy) -> pd.DataFrame:
    """The known groups' rates, and the PPV that each would have if all made the model's overall errors."""
    sizes, counts, curves = study.yardstick.sizes, study.audited.counts, study.leniency.curves
    table = counts.by_group(CONFIDENCE).iloc[: len(sizes)]
    fractions = {"wanted": study.audited.wanted_fraction, "prevalence": (sizes[:, 1], sizes.sum(axis=1))}
    for name, (hits, rows) in fractions.items():
        low, high = wilson(hits, rows, (1 - CONFIDENCE) / 2)
        table = table.assign(**{name: share(hits, rows), f"{name}_low": low, f"{name}_high": high})
    overall = counts.table[:-1].sum(axis=0)
    fpr, tpr = share(overall[:, 1], overall.sum(axis=1))
    return table.assign(
        judged=study.yardstick.judged,
        auc=[curves[code].auc if code in curves else np.nan for code in range(len(sizes))],
        implied_ppv=implied_ppv(table["prevalence"].to_numpy(), fpr, 1 - tpr),
    )
