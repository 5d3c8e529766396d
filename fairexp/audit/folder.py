"""Where an audit's files go."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairexp.audit.options import CHOICE_KEYS, AuditOptions
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.storage import digest, file_digest
from fairexp.tables.schema import SCHEMA_FILE


@dataclass(frozen=True)
class AuditFolder:
    path: Path

    @classmethod
    def of(cls, audited: AuditedDecisions, options: AuditOptions) -> "AuditFolder":
        """Named by the data and by every option that changes a number, so only a repeat can overwrite it."""
        settings = options.model_dump(mode="json", exclude={"output_dir", "data", "run", *CHOICE_KEYS})
        if options.strict and options.constraint is None and not options.is_of_a_batch:
            settings["strict"] = True  # it is what brings in the target of four-fifths
        identity = digest([audited.fingerprint, audited.data, settings])[:8]
        sources = [*audited.origin.files[::-1], audited.data["name"] == "table" and audited.data.get("path")]
        name = Path(next(filter(None, sources), audited.data["name"])).stem
        return cls(options.output_dir / "audit" / f"{_plain(name)}-{identity}")

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def summary(self) -> Path:
        return self.path / "summary.html"

    @property
    def verdict(self) -> Path:
        return self.path / "verdict.json"

    @property
    def schema(self) -> Path:
        return self.path / SCHEMA_FILE

    def thresholds(self, attribute: str, rate: float) -> Path:
        return self.path / f"thresholds-{_distinct(attribute)}-{rate!r}.json"

    def alternative(self, config: Mapping[str, Any]) -> Path:
        return self.path / f"alternative-{digest(config)[:6]}"

    def repaired(self, attribute: str, level: float, rows: Path | None = None) -> Path:
        source = "" if rows is None else f"-{_plain(rows.stem)}-{file_digest(rows)[:6]}"
        return self.path / f"repaired-{_distinct(attribute)}-{level!r}{source}.csv"


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_").lower()[:40] or "x"


def _distinct(name: str) -> str:
    """Two names with the same plain form must not share a file."""
    return name if name == _plain(name) else f"{_plain(name)}_{digest(name)[:4]}"
