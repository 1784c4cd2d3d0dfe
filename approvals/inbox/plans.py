"""A plan's steps on the review page, and what a reviewer strikes or narrows in them."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from django import forms
from django.utils.translation import gettext as _
from pydantic import PydanticUserError

from approvals import catalog
from approvals.gate.bounds import Bound
from approvals.gate.foresight import BY_PLAN
from approvals.inbox import oddities
from approvals.inbox.inputs import ABSENT, Input, Part, Place, part_for
from approvals.inbox.schemas import Schema, schema_of
from approvals.inbox.wording import label_of
from audit.events import Event
from audit.values import Json

# With a strike for each of 1,000 steps, this stays below DATA_UPLOAD_MAX_NUMBER_FIELDS.
MAX_INPUTS = 1000
TABLE_FROM = 4  # Covered steps.


class Step:
    def __init__(self, form: forms.Form, index: int, step: Mapping[str, Json], then: str) -> None:
        self.index, self.number, self.step, self.then = index, index + 1, step, then
        self.place = Place(form, f"steps.{index}", _("Step %(number)s") % {"number": self.number})
        self.strike = f"{self.place.name}:strike"
        self.struck = bool(form.data.get(self.strike))
        self.times: Part | None = None
        self.limits: dict[str, Part] = {}
        self.choices: dict[str, list[tuple[Json, Input]]] = {}

    def offer_narrowing(self) -> None:
        if self.step.get("struck"):
            return
        if (times := self.step["times"]) > 1:
            place = self.place.below("times", _("Number of calls"), times)
            self.times = part_for(place, {"type": "integer", "minimum": 1, "maximum": times})
        for name, bound in self.step["arguments"].items():
            self._offer(name, bound)

    def _offer(self, name: str, bound: Bound) -> None:
        key, about = f"arguments.{name}", {"name": label_of(name)}
        if bound["limit"] == "at_most":
            schema, within = schema_of(bound["shown"][0]), {"minimum": 0}
            schema.get("anyOf", [schema])[0].update(within, maximum=bound["values"][0])
            place = self.place.below(key, _("%(name)s, at most") % about, bound["shown"][0])
            self.limits[name] = part_for(place, schema)
        elif bound["limit"] == "anything":
            place = self.place.below(key, _("%(name)s, only this value") % about, ABSENT, False)
            self.limits[name] = part_for(place, argument_schemas(self.step["tool"]).get(name, {}))
        elif bound["limit"] == "one_of" and len(bound["shown"]) > 1:
            label = _("Rule out value %(number)s of %(name)s")
            self.choices[name] = [
                (value, self.place.switch(f"{name}.{n}", label % {"number": n + 1, **about}))
                for n, value in enumerate(bound["shown"])
            ]

    @property
    def parts(self) -> list[Part]:
        return [*filter(None, [self.times]), *self.limits.values()]

    def inputs(self) -> Iterator[Input]:
        yield from (each for part in self.parts for each in part.inputs())
        yield from (each for choices in self.choices.values() for _value, each in choices)

    @property
    def narrowed(self) -> bool:
        return any(part.changed for part in self.parts) or any(i.changed for i in self.inputs())

    @property
    def warnings(self) -> list[str]:
        return list((self.step.get("preview") or {}).get("warnings", ()))

    @cached_property
    def oddities(self) -> list[str]:
        return oddities.of_step(self.step)

    def change(self) -> dict[str, Json]:
        """As `Decision.steps` takes it."""
        if self.struck:
            return {"strike": True}
        given = ((name, part.value()) for name, part in self.limits.items() if part.changed)
        arguments = {name: value for name, value in given if value is not ABSENT}
        for name, choices in self.choices.items():
            kept = [value for value, ruled_out in choices if not ruled_out.changed]
            if not kept:
                last = choices[-1][1]
                last.form.add_error(last.name, _("Keep one value, or strike the step."))
            elif len(kept) < len(choices):
                arguments[name] = kept
        times = {"times": self.times.value()} if self.times and self.times.changed else {}
        return times | ({"arguments": arguments} if arguments else {})


class Steps:
    def __init__(self, form: forms.Form, opened: Event) -> None:
        pairs = zip(opened.body["plan"]["steps"], opened.body["then"], strict=True)
        self.all = [Step(form, index, *pair) for index, pair in enumerate(pairs)]
        self.narrowable = len(self.all)  # How many, from the first.
        for step in self.all:
            if len(form.fields) > MAX_INPUTS:
                self.narrowable = step.index
                break
            step.offer_narrowing()

    @property
    def covered(self) -> int:
        """How many calls run on this approval alone, where each would have been asked about."""
        kept = (each for each in self.all if not each.step.get("struck"))
        return sum(each.step["times"] for each in kept if each.then == BY_PLAN)

    @cached_property
    def table(self) -> list[Step]:
        """A batch's steps, first those that need a closer look."""
        covered = [step for step in self.all if step.step.get("covered")]
        covered.sort(key=lambda step: (not (step.warnings or step.oddities), step.then == BY_PLAN))
        return covered if len(covered) >= TABLE_FROM else []

    @property
    def flagged(self) -> int:
        return sum(bool(step.warnings or step.oddities) for step in self.table)

    @property
    def listed(self) -> list[Step]:
        return [step for step in self.all if not (self.table and step.step.get("covered"))]

    def changes(self) -> dict[int, dict[str, Json]]:
        return {step.index: change for step in self.all if (change := step.change())}


def argument_schemas(tool: str) -> dict[str, Schema]:
    """Empty if the tool is not loaded or its types have no schema."""
    try:
        return catalog.tools[tool].argument_schemas()
    except (KeyError, PydanticUserError):
        return {}
