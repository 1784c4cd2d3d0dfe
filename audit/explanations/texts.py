"""The texts of a run that an officer may release. No other part of a body is ever quoted.

Not among them: the reasons that staff give, and errors, which may repeat those.
"""

from collections.abc import Iterator
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit.events import Event
from audit.explanations.sentences import plainly
from audit.values import Json

MAX_TEXT = 4000
_FIELDS = {
    "run.completed": ("result", gettext_noop("The result")),
    "agent.started": ("goal", gettext_noop("The task given")),
    "wait.ended": ("value", gettext_noop("The message that came")),
    "model.intent": ("instruction", gettext_noop("The question put")),
    "model.answered": ("value", gettext_noop("The answer, which is a claim")),
    "tool.intent": ("arguments", gettext_noop("Details of what was started")),
    "tool.result": ("result", gettext_noop("What came back")),
    "step.refused": ("arguments", gettext_noop("Details of what was refused")),
    "checkpoint.opened": ("arguments", gettext_noop("Details of what was proposed")),
}


class Text(NamedTuple):
    key: str  # An event's number and a place in its body, so it names this very text for good.
    label: str
    text: str


def of(event: Event) -> list[Text]:
    found = [
        Text(f"{event.entry['seq']}.{place}", label, "\n".join(_lines(value)))
        for place, label, value in _values(event)
        if value is not None
    ]
    return [each for each in found if 0 < len(each.text) <= MAX_TEXT]


def _values(event: Event) -> Iterator[tuple[str, str, Json]]:
    for number, (name, value) in enumerate(event.body.get("input", {}).items()):
        yield f"input{number}", plainly(name).capitalize(), value
    if event.type in _FIELDS:
        field, label = _FIELDS[event.type]
        yield field, _(label), event.body.get(field)
    for number, ground in enumerate(event.body.get("why", ())):
        if ":" in ground["rule"]:  # A rule of the policy, or a guard.
            yield f"why{number}", _("The rule's stated reason"), ground.get("reason")


def _lines(value: Json, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{label}, {plainly(name)}" if label else plainly(name))
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _lines(item, f"{label or _('item')} {number}")
    else:
        words = {True: _("yes"), False: _("no"), None: _("none")}
        shown = words[value] if value is None or isinstance(value, bool) else str(value)
        yield f"{label[:1].upper()}{label[1:]}: {shown}" if label else shown
