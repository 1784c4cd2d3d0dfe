"""What a tool is about to do, in words that a reviewer can judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.values import Json, plain
from oversight.engine.codecs import as_facts, limited


@dataclass(frozen=True)
class Row:
    label: str
    before: Any = None
    after: Any = None
    # Shown, but free to change between the approval and the call: a balance, say.
    informative: bool = False


@dataclass(frozen=True)
class Preview:
    summary: str
    rows: Sequence[Row] = ()
    warnings: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)  # Rules read these.
    button: str = ""  # Names the action, as in "Approve €250 refund".


def stored_preview(preview: Preview | str) -> dict[str, Json]:
    if isinstance(preview, str):
        preview = Preview(preview)
    if not isinstance(preview, Preview):
        raise TypeError(f"A preview returns a Preview or text, not {type(preview).__name__}.")
    if isinstance(preview.warnings, str) or not all(isinstance(r, Row) for r in preview.rows):
        raise TypeError("A preview takes a list of Row as rows, and a list of text as warnings.")
    stored = {
        "summary": str(preview.summary),
        "rows": list(preview.rows),
        "warnings": [str(warning) for warning in preview.warnings],
        "facts": as_facts(dict(preview.facts)),
        "button": str(preview.button),
    }
    return dict(limited(plain(stored)))
