"""What a layer of policy is made of."""

import re
import unicodedata
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from django.utils.translation import gettext as _
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from approvals.policy import conditions
from approvals.policy.patterns.syntax import Pattern, pattern_of
from approvals.words import GROUP, Kind, Verdict

DEFAULT_EXPIRY = timedelta(days=7)
ANY_TOOL = "*"
RUN = "run"
MANAGED, ORGANISATION = "managed", "organisation"
# In place of a tool, these say who decides a kind of checkpoint.
CHECKPOINTS = {f"checkpoint({kind})": kind for kind in Kind if kind is not Kind.ACTION}
PROVIDERS = ("anthropic", "local", "openai")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _duration(text: Any) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,7})\s*([smhdw])", str(text).strip().lower())
    if not found:
        raise ValueError(_("write a duration like 90s, 30m, 4h, 2d or 1w"))
    duration = timedelta(**{_UNITS[found[2]]: int(found[1])})
    if not timedelta() < duration <= timedelta(days=366):
        raise ValueError(_("a duration must be above zero and at most a year"))
    return duration


def _tool(name: str) -> str:
    if name != ANY_TOOL and ("(" in name or "*" in pattern_of(name).name):
        raise ValueError(
            _('name one tool, or "*" for all; patterns such as `%(name)s` do not match')
            % {"name": name}
        )
    return unicodedata.normalize("NFKC", name)  # As Python does with the function's name.


def _subject(name: str) -> str:
    return name.lower() if name.lower() in CHECKPOINTS else pattern_of(name).normalised


def _group(name: str) -> str:
    if not GROUP.fullmatch(name.lower()):
        raise ValueError(_("name one group, in ASCII letters, digits, - and _"))
    return name.lower()


def _window(text: Any) -> timedelta | str:
    return RUN if str(text).strip().lower() == RUN else _duration(text)


def _value(name: str) -> str:
    """An argument or a fact, in the form that a condition would use."""
    source, key = name.rpartition(".")[::2]
    if source not in ("", "args", "facts") or not key.isidentifier():
        raise ValueError(_("name one argument, such as amount, or one fact, such as facts.total"))
    return f"{source or 'args'}.{key}"


def _provider(name: str) -> str:
    if name.lower() not in PROVIDERS:
        raise ValueError(
            _("unknown provider `%(name)s`. The providers are %(names)s")
            % {"name": name, "names": ", ".join(PROVIDERS)}
        )
    return name.lower()


def unambiguous(text: Any) -> Any:
    if re.search(r",|^[1-9][0-9]{0,2}\.[0-9]{3}$", str(text).strip()):
        raise ValueError(
            _("`%(text)s` can be read in two ways. Write it like 2000 or 2.5") % {"text": text}
        )
    return text


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Condition = Annotated[str, Field(max_length=2000), AfterValidator(conditions.check)]
Amount = Annotated[Decimal, Field(ge=0, max_digits=18), BeforeValidator(unambiguous)]
Count = Annotated[int, Field(ge=1), BeforeValidator(unambiguous)]
Value = Annotated[str, AfterValidator(_value)]
Group = Annotated[str, AfterValidator(_group)]
ToolName = Annotated[str, AfterValidator(_tool)]

# A key on the left has a meaning only beside the key on the right.
_COMPANIONS = {"sum": "over", "per": "over", "within": "over", "same": "unless_after"}
_COMPANIONS |= {"escalate": "escalate_to", "escalate_to": "escalate"}
_HANDLING = {"remind", "escalate", "escalate_to", "claim", "deputies", "authenticated_within"}
_FOR_ASKING = {"reviewers", "quorum", "expires", "satisfied_by", *_HANDLING}


class Rule(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    id: str  # Its layer and place there, as in "organisation:3". Entries carry it.
    line: int
    verdict: Verdict
    tool: Annotated[str, AfterValidator(_subject)]
    when: Condition | None = None
    # A limit: the rule matches once the calls, or their `sum`, would come to more than `over`.
    over: Amount | None = None
    sum: Value | None = None
    per: Value | None = None
    within: Annotated[timedelta | Literal["run"], BeforeValidator(_window)] | None = None
    # The rule matches unless this tool has returned earlier in the run, with the `same` argument.
    unless_after: ToolName | None = None
    same: Value | None = None
    reason: Annotated[str, Field(max_length=2000)] = ""
    reviewers: Group | None = None
    quorum: Annotated[Count, Field(le=20)] = 1
    expires: Duration | None = None
    satisfied_by: Annotated[Literal["plan"], BeforeValidator(str.lower)] | None = None
    remind: Duration | None = None
    escalate: Duration | None = None
    escalate_to: Group | None = None
    claim: Duration | None = None
    deputies: bool = True
    authenticated_within: Duration | None = None
    imported: Annotated[str, Field(max_length=255)] | None = None  # The settings file's name.

    @property
    def pattern(self) -> Pattern:
        """A rule about a kind of checkpoint has none to speak of, and matches no tool."""
        return pattern_of("checkpoint" if self.tool in CHECKPOINTS else self.tool)

    @property
    def key(self) -> str:
        """The same for rules about the same calls."""
        return self.tool if self.tool in CHECKPOINTS else self.pattern.key

    @cached_property
    def flow(self) -> str | None:
        """The flow whose layer it is in."""
        return flow_of(self.id.rpartition(":")[0])

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        given = self.model_fields_set
        if self.verdict is Verdict.ALLOW:
            self.pattern.require_allowable()
        if self.verdict is not Verdict.ASK and (odd := given & _FOR_ASKING):
            raise ValueError(_("`%(key)s` belongs only in an ask rule") % {"key": min(odd)})
        if self.verdict is Verdict.ALLOW and (odd := given & {"over", "unless_after"}):
            raise ValueError(_("`%(key)s` belongs only in a deny or ask rule") % {"key": min(odd)})
        for key, companion in _COMPANIONS.items():
            if key in given and companion not in given:
                raise ValueError(
                    _("`%(key)s` needs `%(companion)s`") % {"key": key, "companion": companion}
                )
        if "over" in given and "within" not in given:
            raise ValueError(_("a limit needs `within`: run, or a duration such as 1d"))
        if {"over", "unless_after"} <= given:
            raise ValueError(_("`over` and `unless_after` need a rule each"))
        if self.unless_after == ANY_TOOL or (self.same or "").startswith("facts."):
            raise ValueError(_("`unless_after` names one tool, and `same` one of its arguments"))
        if self.flow and self.expires and self.expires > DEFAULT_EXPIRY:
            raise ValueError(_("a flow's policy can only tighten, so it expires within 7d"))
        return self

    @model_validator(mode="after")
    def _handling_fits(self) -> Self:
        if self.satisfied_by and self.model_fields_set & {"over", "unless_after"}:
            raise ValueError(_("a plan cannot stand for a rule that looks at earlier calls"))
        if self.satisfied_by and self.flow:
            raise ValueError(_("a flow's policy can only tighten, so it has no `satisfied_by`"))
        if self.escalate and self.escalate >= (self.expires or DEFAULT_EXPIRY):
            raise ValueError(_("`escalate` must come before the checkpoint expires"))
        if self.remind and self.remind < timedelta(minutes=1):
            raise ValueError(_("reminders are at least 1m apart"))
        return self

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (kind := CHECKPOINTS.get(self.tool)) is None:
            return self
        if self.verdict is not Verdict.ASK:
            raise ValueError(_("%(tool)s belongs only in an ask rule") % {"tool": self.tool})
        unfit = {"over", "unless_after", "satisfied_by"}
        # One person answers, and no deadline can settle what happened.
        unfit |= {Kind.QUESTION: {"quorum"}, Kind.IN_DOUBT: {"quorum", "expires"}}.get(kind, set())
        if odd := self.model_fields_set & unfit:
            raise ValueError(
                _("`%(key)s` has no meaning for %(tool)s") % {"key": min(odd), "tool": self.tool}
            )
        return self


class Settings(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    """What a layer says beside its rules. None leaves it to the other layers."""

    providers: frozenset[Annotated[str, AfterValidator(_provider)]] | None = None
    max_steps: Count | None = None
    max_spend: Amount | None = None  # US dollars.


class Layer(NamedTuple):
    name: str
    rules: tuple[Rule, ...]
    settings: Settings


def flow_layer(flow: str) -> str:
    return f"flow:{flow}"


def flow_of(layer: str) -> str | None:
    return layer.removeprefix("flow:") if layer.startswith("flow:") else None
