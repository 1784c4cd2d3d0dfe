"""A typed form for any value, built from its JSON Schema.

The parts form a tree like the value's, and add their fields to one Django form. A part that was
left alone gives back exactly what was proposed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from django import forms
from django.utils.html import format_html_join
from django.utils.translation import gettext as _

from approvals.inbox.fields import ValueField, field_for
from approvals.inbox.schemas import Schema, Shape, shape_of
from approvals.inbox.wording import label_of
from audit.errors import Invalid
from audit.pages.text import visible
from audit.values import Json

ABSENT: Any = object()  # No value at all, which is not null.
MAX_VALUES = 150  # A larger value is edited as JSON, as are parts below MAX_DEPTH.
MAX_DEPTH = 5


class Switch(ValueField):
    """A checkbox that starts unticked, because a browser says nothing of an unticked one."""

    def __init__(self) -> None:
        super().__init__("", "text")
        self.widget = forms.CheckboxInput()

    def words_for(self, text: str) -> str:
        return _("Yes")


class Input:
    """One field, and what was typed into it."""

    def __init__(self, place: "Place", field: ValueField) -> None:
        form, name = place.form, place.name
        self.form, self.name, self.title, self.field = form, name, place.title, field
        field.label = place.label
        # A plan's inputs stand beside its steps, outside the form's element.
        field.widget.attrs |= {"form": "decision", "data-proposed": field.initial}
        form.fields[name] = field
        form.data.setdefault(name, field.initial)  # type: ignore[attr-defined]
        self.text = field.to_python(form.data[name])
        self.changed: bool = self.text != field.initial

    @property
    def bound(self) -> forms.BoundField:
        return self.form[self.name]


@dataclass(frozen=True)
class Place:
    form: forms.Form
    name: str
    label: str
    proposed: Json = ABSENT
    required: bool = True
    depth: int = 0
    within: str = ""  # The title of the part that holds it.

    @property
    def title(self) -> str:
        """Names it away from its surroundings."""
        return f"{self.within} / {self.label}" if self.within else self.label

    @property
    def given(self) -> Json:
        return None if self.proposed is ABSENT else self.proposed

    def below(self, key: object, label: str, proposed: Json, required: bool = True) -> "Place":
        name = f"{self.name}.{key}"
        return Place(self.form, name, label, proposed, required, self.depth + 1, self.title)

    def switch(self, key: object, label: str) -> Input:
        return Input(Place(self.form, f"{self.name}:{key}", label, within=self.title), Switch())


class Part:
    """By itself, a value that can only be null."""

    template = ""

    def __init__(self, place: Place, shape: Shape) -> None:
        self.place, self.shape = place, shape
        self.optional = shape.nullable or not place.required

    def inputs(self) -> Iterator[Input]:
        return iter(())

    @property
    def changed(self) -> bool:
        return False

    def value(self) -> Json:
        """May be ABSENT. Faults are added to the form, each at its field."""
        return None

    def _nothing(self) -> Json:
        """Leaves it to the type's default, unless that would bring back what was cleared."""
        cleared = self.place.required or self.place.proposed is not ABSENT
        return None if self.shape.nullable and cleared else ABSENT


class Leaf(Part):
    template = "approvals/inputs/leaf.html"

    def __init__(self, place: Place, shape: Shape) -> None:
        super().__init__(place, shape)
        field = field_for(shape, place.given, self.optional)
        if shape.sort == "string" and place.name == "result":  # It may well be a whole letter.
            field.widget = forms.Textarea({"rows": 4} | field.widget.attrs)
        hints = [visible(shape.schema.get("description") or ""), field.help_text]
        hints += [_("Optional.")] * (self.optional and place.depth > 0)
        field.help_text = format_html_join(" ", "{}", ((hint,) for hint in hints if hint))
        self.input = Input(place, field)

    def inputs(self) -> Iterator[Input]:
        yield self.input

    @property
    def changed(self) -> bool:
        return self.input.changed

    def value(self) -> Json:
        text, field = self.input.text, self.input.field
        if self.place.proposed is not ABSENT and not self.changed:
            return self.place.proposed
        try:
            emptied = self.shape.sort == "string" and self.place.given and not self.shape.nullable
            if text.strip() or (emptied and field.notation == "text"):
                return field.value_of(text)
            if not self.optional:
                raise Invalid(_("Enter a value."))
        except Invalid as error:
            self.place.form.add_error(self.place.name, str(error))
        return self._nothing()


class Compound(Part, ABC):
    """An object or a list. If it is optional, a checkbox turns it on or off."""

    def __init__(self, place: Place, shape: Shape) -> None:
        super().__init__(place, shape)
        self.starts_on, self.switch = place.given is not None, None
        if shape.nullable or (self.optional and not self.starts_on):
            label = _("Clear this value") if self.starts_on else _("Give a value")
            self.switch = place.switch("switch", label)

    def inputs(self) -> Iterator[Input]:
        yield from filter(None, [self.switch])
        yield from self._inputs()

    @property
    def changed(self) -> bool:
        return bool(self.switch and self.switch.changed) or self._changed()

    def value(self) -> Json:
        if self.place.proposed is not ABSENT and not self.changed:
            return self.place.proposed
        off = self.switch and self.starts_on == self.switch.changed
        return self._nothing() if off else self._value()

    @abstractmethod
    def _inputs(self) -> Iterator[Input]: ...

    @abstractmethod
    def _changed(self) -> bool: ...

    @abstractmethod
    def _value(self) -> Json: ...


class Group(Compound):
    template = "approvals/inputs/group.html"

    def __init__(self, place: Place, shape: Shape, definitions: Schema) -> None:
        super().__init__(place, shape)
        self.parts: dict[str, Part] = {}
        for key, schema in shape.schema["properties"].items():
            proposed = (place.given or {}).get(key, ABSENT)
            required = key in shape.schema.get("required", ())
            below = place.below(key, label_of(key), proposed, required)
            self.parts[key] = _part(below, schema, definitions, shape.refs)

    @property
    def members(self) -> list[Part]:
        return list(self.parts.values())

    def _inputs(self) -> Iterator[Input]:
        return (each for part in self.members for each in part.inputs())

    def _changed(self) -> bool:
        return any(part.changed for part in self.members)

    def _value(self) -> Json:
        values = (self.place.given or {}) | {key: part.value() for key, part in self.parts.items()}
        return {key: value for key, value in values.items() if value is not ABSENT}


@dataclass
class Item:
    part: Part
    removal: Input
    added: bool


class Items(Compound):
    template = "approvals/inputs/items.html"

    def __init__(self, place: Place, shape: Shape, definitions: Schema) -> None:
        super().__init__(place, shape)
        # The page's script copies the blank item, with the next index in place of this mark.
        self.mark, given = f"~{place.depth}~", place.given or []

        def item(index: int | str, proposed: Json = ABSENT) -> Item:
            number = index + 1 if isinstance(index, int) else f"#{index}"
            below = place.below(index, f"{place.label} {number}", proposed)
            below = replace(below, within=place.within)
            part = _part(below, shape.schema.get("items", {}), definitions, shape.refs)
            return Item(part, below.switch("remove", _("Remove")), proposed is ABSENT)

        added = takewhile(lambda n: f"{place.name}.{n}:added" in place.form.data, count(len(given)))
        self.rows = [*(item(*each) for each in enumerate(given)), *map(item, added)]
        self.blank = item(self.mark)

    def _changed(self) -> bool:
        return any(
            row.added != row.removal.changed or (row.part.changed and not row.added)
            for row in self.rows
        )

    def _inputs(self) -> Iterator[Input]:
        for row in self.rows:
            yield from (*row.part.inputs(), row.removal)

    def _value(self) -> Json:
        return [row.part.value() for row in self.rows if not row.removal.changed]


def part_for(place: Place, schema: Schema) -> Part:
    if _size(place.given) > MAX_VALUES:
        place = replace(place, depth=MAX_DEPTH)
    return _part(place, schema, schema.get("$defs", {}), frozenset())


def _part(place: Place, schema: Schema, definitions: Schema, refs: frozenset[str]) -> Part:
    shape = shape_of(schema if isinstance(schema, dict) else {}, place.given, definitions, refs)
    if shape.sort == "nothing":
        return Part(place, shape)
    if shape.sort in ("object", "array") and place.depth < MAX_DEPTH:
        return (Group if shape.sort == "object" else Items)(place, shape, definitions)
    return Leaf(place, shape)


def _size(value: Json) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_size, inner))
