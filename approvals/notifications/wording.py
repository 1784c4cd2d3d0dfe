"""What a message says: fixed sentences, names from code, deadlines and links. Never a body."""

import re
from typing import NamedTuple

import orjson
from django.conf import settings
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy

from approvals.models import Checkpoint, Message
from approvals.notifications.destinations import Topic
from approvals.notifications.outbox import TEST
from audit.language import number, written

LISTED = 10
IN_WEBHOOK = 50  # Keeps a payload under the 20 kB that Standard Webhooks recommends.
SUBJECTS = {
    Topic.OPENED: ngettext_lazy(
        "%(number)s checkpoint needs a decision", "%(number)s checkpoints need a decision", "count"
    ),
    Topic.REMINDER: ngettext_lazy(
        "Reminder: %(number)s checkpoint is still waiting",
        "Reminder: %(number)s checkpoints are still waiting",
        "count",
    ),
    Topic.ESCALATED: ngettext_lazy(
        "%(number)s checkpoint was escalated", "%(number)s checkpoints were escalated", "count"
    ),
    Topic.HANDED_OVER: ngettext_lazy(
        "%(number)s checkpoint was handed over", "%(number)s checkpoints were handed over", "count"
    ),
    Topic.UNFILLABLE: ngettext_lazy(
        "%(number)s checkpoint has too few reviewers to be decided",
        "%(number)s checkpoints have too few reviewers to be decided",
        "count",
    ),
    Topic.EXPIRED: ngettext_lazy(
        "%(number)s checkpoint expired undecided",
        "%(number)s checkpoints expired undecided",
        "count",
    ),
}


class News(NamedTuple):
    total: int
    first: list[Checkpoint]  # The earliest deadlines.


def subject(message: Message, news: News) -> str:
    if message.topic == TEST:
        return _("Test message from Oversight")
    figures = {"count": news.total, "number": number(news.total)}
    return "Oversight: " + SUBJECTS[Topic(message.topic)] % figures


def text(message: Message, news: News) -> str:
    if message.topic == TEST:
        return _("An admin sent this test. Notifications from %(link)s reach you here.") % {
            "link": _link("home")
        }
    parts = [f"{_line(each)}\n{_link('review', each.id)}" for each in news.first[:LISTED]]
    if news.total > LISTED:
        more = {"number": number(news.total - LISTED), "link": _link("home")}
        parts.append(_("And %(number)s more: %(link)s") % more)
    return "\n\n".join(parts)


def mail_text(message: Message, news: News) -> str:
    footer = _(
        "Opening a link decides nothing: you decide on the page, after signing in.\n"
        "Choose which mails you get: %(link)s"
    ) % {"link": _link("notifications")}
    return f"{text(message, news)}\n\n-- \n{footer}\n"


def _line(checkpoint: Checkpoint) -> str:
    # A chat would read markup and mentions in a name.
    names = (re.sub(r"[^\w-]", "_", name)[:80] for name in (checkpoint.flow, checkpoint.tool))
    what = " · ".join(filter(None, names))
    if not checkpoint.deadline:
        return what
    deadline = written(checkpoint.deadline, "j F Y, H:i T")
    return _("%(what)s, deadline %(time)s") % {"what": what, "time": deadline}


def payload(message: Message, news: News) -> bytes:
    checkpoints = [
        {
            "id": each.id,
            "run": each.run_id,
            "kind": each.kind,
            "flow": each.flow,
            "tool": each.tool or None,
            "groups": [group for group in each.groups.split(",") if group],
            "deadline": each.deadline,
            "url": _link("review", each.id),
        }
        for each in news.first
    ]
    content = {
        "type": "notification.test" if message.topic == TEST else f"checkpoint.{message.topic}",
        "timestamp": message.created,
        "data": {"count": news.total, "checkpoints": checkpoints, "url": _link("home")},
    }
    return orjson.dumps(content, option=orjson.OPT_UTC_Z)


def _link(name: str, *arguments: str) -> str:
    return f"{settings.OVERSIGHT_URL}{reverse(name, args=arguments)}"
