"""Inputs for single values. They turn text into JSON, and the value's own type validates that."""

import operator
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import orjson
from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.inbox import numbers
from approvals.inbox.schemas import Shape
from approvals.inbox.wording import label_of
from audit.errors import Invalid
from audit.pages.text import as_json, replace_hidden, visible
from audit.values import Json, canonical, plain

Notation = Literal["text", "json"]

ONE_LINE = 60
_LIMITS = {
    "minimum": (operator.ge, gettext_lazy("At least %(limit)s.")),
    "exclusiveMinimum": (operator.gt, gettext_lazy("More than %(limit)s.")),
    "maximum": (operator.le, gettext_lazy("At most %(limit)s.")),
    "exclusiveMaximum": (operator.lt, gettext_lazy("Less than %(limit)s.")),
}


class TypedText(forms.Field):
    """Keeps whatever was typed, apart from the carriage returns that browsers add."""

    def to_python(self, value: Any) -> str:
        return str(value or "").replace("\r\n", "\n")


class ValueField(TypedText):
    def __init__(self, key: str, notation: Notation, text: str = "", help_text: str = "") -> None:
        self.key, self.notation = key, notation
        attributes = {"spellcheck": "false", "class": notation}
        widget: forms.Widget = forms.TextInput(attributes)
        if notation == "json" or "\n" in text or len(text) > ONE_LINE:
            rows = min(max(4, text.count("\n") + 1 + len(text) // ONE_LINE), 16)
            widget = forms.Textarea({**attributes, "rows": rows})
        super().__init__(
            label=label_of(key),
            initial=text,
            required=False,
            widget=widget,
            help_text=visible(help_text),
        )

    def value_of(self, text: str) -> Json:
        if self.notation == "text":
            return text
        try:
            return plain(orjson.loads(text))
        except orjson.JSONDecodeError as error:
            place = {"line": error.lineno, "column": error.colno}
            raise Invalid(
                _("This is not JSON. See line %(line)s, column %(column)s.") % place
            ) from None

    def words_for(self, text: str) -> str:
        return text


class NumberField(ValueField):
    def __init__(self, shape: Shape, value: Json) -> None:
        self.sort = shape.sort
        limits = {n: Decimal(str(shape.schema[n])) for n in _LIMITS if n in shape.schema}
        self.limits = [
            (_LIMITS[name][0], limit, _LIMITS[name][1] % {"limit": numbers.written(_short(limit))})
            for name, limit in limits.items()
        ]
        text = "" if value is None else numbers.written(value)
        super().__init__("", "text", text, " ".join(words for *_, words in self.limits))
        self.widget = forms.TextInput({"class": "figure", "autocomplete": "off"})
        if limits.get("minimum", limits.get("exclusiveMinimum", -1)) >= 0:
            self.widget.attrs["inputmode"] = "decimal"  # A phone's keypad has no minus.

    def value_of(self, text: str) -> Json:
        number = numbers.read(text)
        for holds, limit, words in self.limits:
            if not holds(number, limit):
                raise Invalid(words)
        if self.sort == "decimal":
            return format(number, "f")
        whole = number == int(number)
        if self.sort == "integer" and not whole:
            raise Invalid(_("Write a whole number."))
        value = int(number) if whole else float(number)
        if Decimal(str(value)) != number or abs(value) >= 2**63:
            raise Invalid(_("This number has too many digits."))
        return value


class ChoiceField(ValueField):
    def __init__(self, choices: list[Json], value: Json, blank: bool) -> None:
        super().__init__("", "json", "" if value is None else _option(value))
        self.words = {_option(choice): _choice_words(choice) for choice in choices}
        self.widget = forms.Select(choices=[("", "")] * blank + [*self.words.items()])

    def value_of(self, text: str) -> Json:
        if text not in self.words:
            raise Invalid(_("Choose one of the values offered."))
        return super().value_of(text)

    def words_for(self, text: str) -> str:
        return self.words.get(text, text)


class DateField(ValueField):
    def __init__(self, value: Json) -> None:
        super().__init__("", "text", value or "")
        self.widget = forms.TextInput({"type": "date"})

    def value_of(self, text: str) -> Json:
        try:
            return date.fromisoformat(text.strip()).isoformat()
        except ValueError:
            raise Invalid(_("Write a date, such as 2027-03-31.")) from None


class TimeField(ValueField):
    """In the reader's time zone, unless the proposed time has none."""

    def __init__(self, value: Json) -> None:
        time = datetime.fromisoformat(value) if value else None
        self.zoned = not time or timezone.is_aware(time)
        text = ""
        if time:
            local = timezone.make_naive(time) if self.zoned else time
            # As a browser sends it back.
            text = local.isoformat(timespec="seconds" if local.second else "minutes")
        hint = _("Time zone: %(zone)s.") % {"zone": timezone.get_current_timezone_name()}
        super().__init__("", "text", text, hint * self.zoned)
        self.widget = forms.TextInput({"type": "datetime-local", "step": "1"})

    def value_of(self, text: str) -> Json:
        try:
            time = datetime.fromisoformat(text.strip())
            return (forms.utils.from_current_timezone(time) if self.zoned else time).isoformat()
        except ValueError:
            raise Invalid(_("Write a time, such as 2027-03-31 14:30.")) from None
        except ValidationError as error:  # It occurs twice, or never, as the clocks change.
            raise Invalid(" ".join(error.messages)) from None


def field_for(shape: Shape, value: Json, optional: bool) -> ValueField:
    """`value` is the proposed one, or None."""
    if shape.sort in ("decimal", "number", "integer"):
        return NumberField(shape, value)
    if shape.sort == "choice":
        return ChoiceField(shape.schema["enum"], value, blank=optional or value is None)
    if shape.sort in ("date", "date-time"):
        return DateField(value) if shape.sort == "date" else TimeField(value)
    text = value or ""
    # A browser would alter or hide some characters, and that must not pass for an edit.
    if shape.sort == "string" and "\r" not in text and replace_hidden(text, ascii) == text:
        return ValueField("", "text", text)
    return ValueField("", "json", "" if value is None else as_json(value), _("As JSON."))


def _short(limit: Decimal) -> Decimal:
    return limit.to_integral() if limit == limit.to_integral() else limit


def _option(choice: Json) -> str:
    return replace_hidden(canonical(choice).decode(), lambda hidden: as_json(hidden)[1:-1])


def _choice_words(choice: Json) -> str:
    if isinstance(choice, bool):
        return _("Yes") if choice else _("No")
    return replace_hidden(str(choice), lambda hidden: f"U+{ord(hidden):04X}")
