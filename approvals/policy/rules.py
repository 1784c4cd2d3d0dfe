"""One rule of a policy."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from approvals.policy import conditions
from approvals.words import Verdict

DEFAULT_EXPIRY = timedelta(days=7)
ANY_TOOL = "*"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _duration(text: Any) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,7})\s*([smhdw])", str(text).strip().lower())
    if not found:
        raise ValueError("write a duration like 90s, 30m, 4h, 2d or 1w")
    duration = timedelta(**{_UNITS[found[2]]: int(found[1])})
    if not timedelta() < duration <= timedelta(days=366):
        raise ValueError("a duration must be above zero and at most a year")
    return duration


def _tool(name: str) -> str:
    if name != ANY_TOOL and not name.isidentifier():
        raise ValueError(f'name one tool, or "*" for all; patterns such as `{name}` do not match')
    return name


def _group(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("name one group, in letters, digits, - and _")
    return name.lower()


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Condition = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(conditions.check)]


class Rule(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    id: str  # Its layer and place there, as in "organisation:3". Entries carry it.
    line: int
    verdict: Verdict
    tool: Annotated[str, AfterValidator(_tool)]
    when: Condition | None = None
    reason: Annotated[str, Field(max_length=2000)] = ""
    reviewers: Annotated[str, AfterValidator(_group)] | None = None
    quorum: Annotated[int, Field(ge=1, le=20)] = 1
    expires: Duration | None = None

    @model_validator(mode="after")
    def _only_ask_names_reviewers(self) -> Self:
        misplaced = self.model_fields_set & {"reviewers", "quorum", "expires"}
        if misplaced and self.verdict is not Verdict.ASK:
            raise ValueError(f"`{min(misplaced)}` belongs only in an ask rule")
        return self
