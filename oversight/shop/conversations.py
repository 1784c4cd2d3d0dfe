"""Writing to the shop as a customer, and reading its replies. The log holds both."""

from hashlib import sha256
from typing import NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import runs, summaries
from approvals.models import Run
from approvals.words import Status
from audit import log
from audit.access import PEOPLE, Actor
from audit.errors import Invalid, TooLarge
from audit.events import event
from audit.models import Subject
from audit.subjects import subject_key
from audit.values import canonical, plain
from oversight.shop.accounts import agent
from oversight.shop.example import Example
from oversight.shop.examples import EXAMPLES
from oversight.shop.flows import support
from oversight.shop.models import Customer

MAX_MESSAGE = 2000
MAX_SHOWN = 20
SUPPORT = Example(support, gettext_lazy("Routing: the shop's support"), "")
HANDLERS = {each.flow.name: each for each in (SUPPORT, *EXAMPLES)}

_WORKING = gettext_lazy("We are reading your message.")
# A reviewer's reason is written for colleagues, so the customer is not shown it.
REPLIES = {
    Status.QUEUED: _WORKING,
    Status.RUNNING: _WORKING,
    Status.WAITING: gettext_lazy(
        "Thank you. One of us has to look at this first, and we will let you know."
    ),
    Status.BLOCKED: gettext_lazy(
        "This is taking longer than it should. Your message has not been lost."
    ),
    Status.REJECTED: gettext_lazy("Sorry. We have looked at your request and decided against it."),
    Status.DENIED: gettext_lazy("Sorry. Our rules do not allow this."),
    Status.EXPIRED: gettext_lazy(
        "Sorry. We did not get to your request in time. Please send it again."
    ),
    Status.STOPPED: gettext_lazy(
        "We have stopped work on this request. Please contact us if you still need it."
    ),
    Status.FAILED: gettext_lazy("Sorry. Something went wrong on our side. Please contact us."),
}


class Exchange(NamedTuple):
    run: Run
    message: str
    reply: str


def send(
    by: Actor, customer: Customer, message: str, submission: str, flow: str = support.name
) -> str:
    """Returns the run's id. The same submission of the same message is the same run."""
    by.require(*PEOPLE)
    if flow not in HANDLERS:
        raise Invalid(_("The shop has no such example."))
    if not message.strip():
        raise Invalid(_("Write a message first."))
    if len(message) > MAX_MESSAGE:
        raise TooLarge(
            _("A message has at most %(most)s characters. This one has %(length)s.")
            % {"most": intcomma(MAX_MESSAGE), "length": intcomma(len(message))}
        )
    input = {"customer_id": customer.id, "message": message}
    key = sha256(canonical(plain([by.id, submission, flow, input]))).hexdigest()
    input |= HANDLERS[flow].more_input()
    with transaction.atomic():
        # As the agent, because nobody may decide a run that they started.
        run_id = runs.start(agent(), flow, input, subjects=[customer.id], idempotency_key=key)
        stream = f"shop/{run_id}"
        if not log.lock(stream).seq:
            log.record(stream, event("shop.message_sent", {"run": run_id}, by.id))
    return run_id


def conversation(customer: Customer) -> list[Exchange]:
    """The latest exchanges, newest first."""
    about = Subject.objects.filter(key=subject_key(customer.id), step="").order_by("-stream")
    ids = [
        stream.removeprefix("run/") for stream in about.values_list("stream", flat=True)[:MAX_SHOWN]
    ]
    latest = list(Run.objects.filter(id__in=ids, flow__in=HANDLERS).order_by("-id"))
    starts = log.pick((run.stream, 1) for run in latest)
    exchanges = []
    for summary in summaries.of_runs(latest):
        run, input = summary.run, starts[summary.run.stream, 1].body.get("input", {})
        # A run may have other subjects besides its writer, and an erased one has no input.
        if input.get("customer_id") == customer.id:
            reply = REPLIES.get(Status(run.status)) or summary.result or ""
            exchanges.append(Exchange(run, input["message"], str(reply)))
    return exchanges
