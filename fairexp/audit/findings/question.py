"""What an audit is asked."""

from dataclasses import dataclass, field

from fairexp.audit.sources.target import Target


@dataclass(frozen=True)
class Question:
    """The settings that the findings depend on.

    - `min_group_rows` is the size from which a group must pass the target.
    - `named_references` maps a sensitive column to the reference group that the user named.
    - `is_direction_assumed` is True if the user did not say which decision is the favourable one.
    - `has_faults` is True for a batch in which a column is not as it was in training.
    """

    min_group_rows: int
    named_references: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    is_direction_assumed: bool = False
    has_faults: bool = False
