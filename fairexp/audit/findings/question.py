"""What is asked of the cells."""

from dataclasses import dataclass, field

from fairexp.audit.sources.target import Target


@dataclass(frozen=True)
class Question:
    """`named_references` are the user's, by column. Where no one said which decision people want, it is assumed.

    A batch `has_faults` if one of its columns is not as it was in training.
    """

    min_group_rows: int
    named_references: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    is_direction_assumed: bool = False
    has_faults: bool = False
