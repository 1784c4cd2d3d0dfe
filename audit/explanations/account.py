"""One run as it concerns one person. Steps about others are dropped before any body is read."""

from collections.abc import Callable
from dataclasses import dataclass

from django.db.models import Subquery
from django.db.models.functions import Left
from django.utils.translation import gettext as _

from audit.events import Event
from audit.explanations import sentences, texts
from audit.explanations.scope import Scope, started, step_of
from audit.explanations.sentences import ENDING_TYPES, MODEL, PERSON, STAND_IN, plainly
from audit.incidents.story import when
from audit.models import Entry, its_body
from audit.values import Json

MAX_BODY = 30_000  # Characters. A longer body offers no text.


@dataclass(frozen=True)
class Account:
    run_id: str
    scope: Scope
    events: list[Event]

    def content(self, released: Callable[[str], bool]) -> dict[str, Json]:
        """All that the page and the PDF show. A text is in it only if its key is released."""

        def part(events: list[Event]) -> dict[str, Json]:
            # Retries and approvals repeat a text. Its first place stands for all.
            offered: dict[tuple[str, str], texts.Text] = {}
            for text in (text for each in events for text in texts.of(each)):
                offered.setdefault((text.label, text.text), text)
            return {
                "texts": [text._asdict() for text in offered.values() if released(text.key)],
                "erased": any(each.erased for each in events),
            }

        started = self.events[0]
        ended = [each for each in self.events if each.type in ENDING_TYPES][-1:]
        steps = [(events, _told(events)) for events in self._steps()]
        told = [step | part(events) for events, step in steps if step["lines"]]
        return {
            "reference": self.run_id,
            "process": plainly(started.entry["flow"]),
            "started": when(started.time),
            "introduction": _(sentences.INTRODUCTION),
            "roles": _roles([line["source"] for step in told for line in step["lines"]]),
            "request": part([started]),
            "steps": told,
            "gap": _(sentences.GAP) if self.scope.erased_steps else "",
            "ending": sentences.ending(ended[0] if ended else None, self.scope.partial),
            "actions": [_action(events) for events, _step in steps if _acts(events)] + self._undo(),
            "result": part(ended),
            "limits": [*map(_, sentences.LIMITS)],
            "contest": [*map(_, sentences.CONTEST)],
        }

    def keys(self) -> set[str]:
        return {text.key for each in self.events for text in texts.of(each)}

    def _steps(self) -> list[list[Event]]:
        steps: dict[str, list[Event]] = {}
        for each in self.events:
            if "step" in each.entry:
                steps.setdefault(each.entry["step"], []).append(each)
        return list(steps.values())

    def _undo(self) -> list[str]:
        asked = any(each.type == "undo.requested" for each in self.events)
        words = _("A person later asked for actions to be undone, in a separate process.")
        return [words] if asked and not self.scope.partial else []


def account(run_id: str, scope: Scope) -> Account:
    entries = Entry.objects.filter(stream=started(run_id).stream)
    lines = entries.filter(seq__lte=scope.through).values_list("seq", "line").iterator()
    steps = {"", *scope.steps}
    shown = [seq for seq, line in lines if step_of(line) in steps]
    beginning = Subquery(its_body().values(beginning=Left("text", MAX_BODY + 1)))
    rows = entries.filter(seq__in=shown).annotate(text=beginning).order_by("seq")
    events = [
        Event.parse(line, "{}" if len(text or "") > MAX_BODY else text)
        for line, text in rows.values_list("line", "text")
    ]
    return Account(run_id, scope, events)


def _told(events: list[Event]) -> dict[str, Json]:
    lines: list[dict[str, str]] = []
    model = ""
    for each in events:
        model = each.entry.get("versions", {}).get("model", model)
        said = sentences.say(each, model)
        if said and lines and said.by == lines[-1]["source"] == sentences.CODE:
            lines[-1]["words"] += f" {said.words}"
        elif said:
            lines.append(
                {
                    "source": said.by,
                    "by": _(said.by),
                    "words": said.words,
                    "tone": sentences.TONES[said.by],
                }
            )
    return {"heading": sentences.heading(events), "time": when(events[0].time), "lines": lines}


def _acts(events: list[Event]) -> bool:
    entry = events[0].entry
    return "tool" in entry and entry.get("effect") != "read" and not sentences.asks_model(events)


def _action(events: list[Event]) -> str:
    return f"{plainly(events[0].entry['tool']).capitalize()}: {sentences.fate(events)}."


def _roles(deciders: list[str]) -> list[str]:
    def times(by: str) -> dict[str, str]:
        count = deciders.count(by)
        words = {1: _("once"), 2: _("twice")}.get(count, _("%(count)s times") % {"count": count})
        return {"times": words}

    model = _("No AI model gave a judgement in the steps below.")
    if MODEL in deciders:
        model = _(
            "An AI model gave a judgement %(times)s, which the process could then act on."
        ) % times(MODEL)
    stand_in = _("Simple rules stood in for an AI model %(times)s.") % times(STAND_IN)
    person = _("No person decided on any of the steps below.")
    if PERSON in deciders:
        person = _("A person decided %(times)s.") % times(PERSON)
    return [model, *([stand_in] if STAND_IN in deciders else []), person]
