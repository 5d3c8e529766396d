"""The schema: what each column of a table is, and how its cells are parsed. docs/schema.md describes each key.

A key that is None is open, and is inferred from the values. `reasons` says why, for each key that was.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fairexp.errors import FairexpError, setting, unknown_choice
from fairexp.metrics.groups import as_text
from fairexp.storage import write_text

SCHEMA_FILE = "schema.yaml"
HEADING = "# A fairexp schema. Edit a line to overrule it. Delete a line to have it inferred again.\n"

MISSING = ("?", "-", "NA", "N/A", "#N/A", "NaN", "null", "<NA>")
NO_ANSWER = (
    "declined", "declined to answer", "declined to state", "decline to state", "refused", "missing", "no answer",
    "not applicable", "not available", "not disclosed", "not known", "not provided", "not recorded", "not reported",
    "not specified", "not stated", "undisclosed", "unspecified", "prefer not to answer", "prefer not to say",
    "unknown/invalid", "sex not available", "race not available", "ethnicity not available",
    "information not provided by applicant in mail, internet, or telephone application",
    "-9", "-99", "-999", "999", "9999",
)  # fmt: skip
NO_UNIT = "none"

NUMBER: Final = "number"
CATEGORY: Final = "category"
DATE: Final = "date"
TEXT: Final = "text"
FEATURE: Final = "feature"
IGNORED: Final = "ignored"
Role = Literal[
    "feature", "ignored", "label", "group", "membership", "person", "weight", "time", "split", "offset", "score",
    "count", "selected", "amount",
]  # fmt: skip


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


Texts = Annotated[list[str], BeforeValidator(lambda value: list(map(as_text, _as_list(value))))]
Numbers = Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], BeforeValidator(_as_list)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    reasons: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_open_keys(cls, given: Any) -> Any:
        """The file is read as text, so that a group called `No` stays a word. An open key then arrives as text too."""
        if not isinstance(given, Mapping):
            return {} if given in (None, "") else given
        return {key: value for key, value in given.items() if not _is_open(value)}

    def setting(self, **values: Any) -> Self:
        """With values that the user gave. They replace whatever was inferred."""
        reasons = {key: reason for key, reason in self.reasons.items() if key not in values}
        return self.model_copy(update={**values, "reasons": reasons})

    def inferring(self, key: str, value: Any, reason: str) -> Self:
        return self.model_copy(update={key: value, "reasons": {**self.reasons, key: reason}})


def _is_open(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in ("", "~", "null"))


class Entry(_Part):
    """One column. `missing` and `no_answer` take the place of the schema's own lists.

    `reason` is the sentence that a refused applicant gets in place of the column's name.
    """

    type: Literal["number", "category", "date", "text"] | None = None
    role: Role | None = None
    missing: Texts | None = None
    no_answer: Texts | None = None
    codes: Numbers | None = None
    unit: str | None = None
    implied_unit: bool | None = None
    format: str | None = None
    first_year: Annotated[int, Field(ge=1, le=9900)] | None = None
    total_labels: Texts | None = None
    may_move: bool | None = None
    reason: str | None = None


_OPEN_ENTRY = Entry()


class Schema(_Part):
    """What each column of a table is, and how its cells are parsed, with the reason for each inference.

    Get one as `predictor.schema` or `report.schema`. It holds no one's own value, so it can be shared.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    units_row: bool | None = None
    copies_are_one_person: bool | None = None
    missing: Texts | None = None
    no_answer: Texts | None = None
    columns: dict[str, Entry] = {}

    @classmethod
    def of(cls, given: Any) -> "Schema":
        """From a path, a mapping, a Schema, or None for one in which everything is open."""
        if given is None or isinstance(given, Schema):
            return given or cls()
        if isinstance(given, Mapping):
            return cls._checked(given, "the schema")
        if not isinstance(given, str | Path):
            raise FairexpError(f"{setting('data.schema')} must be a path or a mapping, not {given!r}.")
        path = Path(given).expanduser()
        try:
            content = yaml.load(path.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except OSError as error:
            raise FairexpError(f"The schema {path} cannot be read: {error.strerror}.") from error
        except yaml.YAMLError as error:
            raise FairexpError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
        return cls._checked(content, str(path))

    @classmethod
    def _checked(cls, content: Any, source: str) -> "Schema":
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = [str(part) for part in fault["loc"]]
            is_in_a_column = place[:1] == ["columns"] and len(place) > 1
            where = f"In {source}, column {place[1]!r}" if is_in_a_column else f"In {source}"
            if fault["type"] == "extra_forbidden":
                keys = (Entry if is_in_a_column else cls).model_fields
                raise FairexpError(f"{where}: {unknown_choice('key', place[-1], keys)}") from None
            key = "".join(place[2:3] if is_in_a_column else place[:1])
            rule = (
                "should hold keys and values"
                if "dict" in fault["msg"]
                else fault["msg"].removeprefix("Input ")
            )
            raise FairexpError(f"{where}: {key or 'it'} {rule}, but it is {fault['input']!r}.") from None

    def entry(self, name: str) -> Entry:
        return self.columns.get(name, _OPEN_ENTRY)

    def with_entries(self, entries: Mapping[str, Entry]) -> "Schema":
        return self.model_copy(update={"columns": {**self.columns, **entries}})

    def named(self, role: str) -> list[str]:
        """The columns that have this role."""
        return [name for name, entry in self.columns.items() if entry.role == role]

    def missing_in(self, name: str) -> list[str]:
        """What stands for an empty cell in a column."""
        lists = self.entry(name).missing, self.missing, list(MISSING)
        return next(each for each in lists if each is not None)

    def no_answer_in(self, name: str) -> list[str]:
        """The values of a sensitive column that say only that no group was given."""
        lists = self.entry(name).no_answer, self.no_answer, list(NO_ANSWER)
        return next(each for each in lists if each is not None)

    def with_roles(self, left_out: Mapping[str, str], features: Iterable[str] = ()) -> "Schema":
        """After screening: the columns that were `left_out`, by their reasons, and the `features` that passed."""
        passed = "nothing in its values speaks against using it"
        roles = dict.fromkeys(features, (FEATURE, passed)) | {
            name: (IGNORED, why) for name, why in left_out.items()
        }
        return self.with_entries(
            {
                name: self.entry(name).inferring("role", *role_and_reason)
                for name, role_and_reason in roles.items()
                if self.entry(name).role is None
            }
        )

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that inference left out, each with its reason."""
        ignored = ((name, self.columns[name].reasons.get("role")) for name in self.named(IGNORED))
        return {name: reason for name, reason in ignored if reason}

    def to_dict(self, reasons: bool = True) -> dict[str, Any]:
        """Plain values, which `schema=` takes. Columns are in order of name, whatever their order in the table."""
        columns = {name: _plain(self.columns[name], reasons) for name in sorted(self.columns, key=_by_name)}
        return _plain(self, reasons) | {"columns": columns}

    def save(self, path: str | Path) -> Path:
        """Write it as YAML, to edit and to give as `schema=` or `data.schema=`."""
        write_text(path := Path(path).expanduser(), str(self))
        return path

    def __str__(self) -> str:
        return HEADING + yaml.dump(
            self.to_dict(), None, _Dumper, sort_keys=False, allow_unicode=True, width=2**30
        )

    __repr__ = __str__


def schema_line(column: str, key: str, value: object) -> str:
    """For a message: the line of a schema that settles a matter."""
    written = yaml.dump({key: value}, None, _Dumper, allow_unicode=True, width=2**30).strip()
    return f"`{written}` for {column!r} in the schema ({setting('data.schema')})"


def _by_name(name: str) -> tuple[str, str]:
    return name.casefold(), name


def _plain(part: _Part, reasons: bool) -> dict[str, Any]:
    values = {key: value for key, value in part if value is not None and key not in ("columns", "reasons")}
    if values.get("codes"):
        values["codes"] = [int(code) if float(code).is_integer() else code for code in values["codes"]]
    values = {key: list(value) if isinstance(value, list) else value for key, value in values.items()}
    return values | ({"reasons": dict(sorted(part.reasons.items()))} if reasons and part.reasons else {})


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes a list on one line, so that any inference is one line to edit."""


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)
