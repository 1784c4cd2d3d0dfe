"""Text that may not be what it seems, or that a reviewer might not read to its end."""

from collections.abc import Iterator, Mapping

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.inbox.wording import label_of
from audit import language
from audit.events import Event
from audit.pages import lookalikes
from audit.pages.text import replace_hidden
from audit.values import Json

LONG = 2000  # Characters.


def of_checkpoint(opened: Event) -> list[str]:
    """Each of a plan's steps has its own."""
    body = opened.body
    places = [(label_of(name), value) for name, value in body.get("arguments", {}).items()]
    places += [
        (_("Preview"), body.get("preview")),
        (_("Title"), body.get("title") or body.get("plan", {}).get("title")),
        (_("Result"), body.get("value")),
        (_("Question"), [body.get("question"), body.get("data")]),
    ]
    return [sentence for place in places for sentence in _found(*place)]


def of_step(step: Mapping[str, Json]) -> list[str]:
    places = [(label_of(name), bound["shown"]) for name, bound in step["arguments"].items()]
    places.append((_("Preview"), step.get("preview")))
    return [sentence for place in places for sentence in _found(*place)]


def _found(name: str, value: Json) -> Iterator[str]:
    texts = list(_texts(value))
    if hidden := sum(len(text) - len(replace_hidden(text, lambda _each: "")) for text in texts):
        yield ngettext(
            "%(name)s: %(count)s character is invisible or changes the order of the text.",
            "%(name)s: %(count)s characters are invisible or change the order of the text.",
            hidden,
        ) % {"name": name, "count": language.number(hidden)}
    if alike := sum(len(lookalikes.places(text)) for text in texts):
        yield ngettext(
            "%(name)s: %(count)s character only looks like the one you would expect.",
            "%(name)s: %(count)s characters only look like those you would expect.",
            alike,
        ) % {"name": name, "count": language.number(alike)}
    if (longest := max(map(len, texts), default=0)) > LONG:
        yield _("%(name)s: a text of %(count)s characters is shown whole. Read it to its end.") % {
            "name": name,
            "count": language.number(longest),
        }


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
