"""The register as one stream of the log. Retention and erasure reach only runs, so it stays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext as _

from approvals import catalog, control
from approvals.visibility import SEE_ALL
from audit import log
from audit.access import Actor
from audit.errors import Invalid, NotFound, Stale, TooLarge
from audit.events import Event, event
from audit.reasons import checked_reason
from oversight.register import controls, shapes
from oversight.register.words import INVARIANTS, Need

STREAM = "register"
RECORDED, WITHDRAWN, AUTONOMY = "requirement.recorded", "requirement.withdrawn", "autonomy.recorded"
MAX_REQUIREMENTS = 500
MAX_LINKS = 20
MAX_TEXT = 500


class Link(NamedTuple):
    key: str
    version: str
    policy: int  # The policy's version then, in which a rule's old wording can be found.
    uncovered: str  # The author's words on what the control does not cover.

    @property
    def token(self) -> str:
        return controls.token(self.key, self.version)


class Requirement(NamedTuple):
    number: int
    flow: str
    text: str
    incident: bool
    decidable: bool
    invariant: str
    links: list[Link]
    source: Event

    @classmethod
    def read(cls, source: Event) -> "Requirement":
        entry, body = source.entry, source.body
        said = (body[name] for name in ("text", "incident", "decidable", "invariant"))
        links = [Link(**each) for each in body["links"]]
        return cls._make((entry["requirement"], entry["flow"], *said, links, source))

    @property
    def seq(self) -> int:
        return int(self.source.entry["seq"])

    @property
    def need(self) -> Need:
        if not self.incident:
            return Need.GUIDANCE
        return Need(self.invariant) if self.decidable else Need.CHECKPOINT


@dataclass
class Register:
    requirements: dict[int, Requirement] = field(default_factory=dict)
    withdrawn: dict[int, tuple[Requirement, Event]] = field(default_factory=dict)
    autonomy: dict[str, Event] = field(default_factory=dict)  # By flow.
    last_number: int = 0

    def requirement(self, number: int, seen: int | None = None) -> Requirement:
        """`seen` is the `seq` of the version that the caller acts on."""
        if number in self.withdrawn:
            raise Stale(_("This requirement has been withdrawn."))
        if number not in self.requirements:
            raise NotFound(_("The register has no such requirement."))
        if seen not in (None, self.requirements[number].seq):
            raise Stale(_("Someone has changed this requirement meanwhile. Look at it again."))
        return self.requirements[number]


def read() -> Register:
    register = Register()
    for each in log.read(STREAM):
        number = each.entry.get("requirement", 0)
        register.last_number = max(register.last_number, number)
        if each.type == WITHDRAWN and number in register.requirements:
            register.withdrawn[number] = (register.requirements.pop(number), each)
        elif each.erased:
            continue  # A damaged log must still get its report.
        elif each.type == RECORDED:
            register.requirements[number] = Requirement.read(each)
        elif each.type == AUTONOMY:
            register.autonomy[each.entry["flow"]] = each
    return register


def record(
    by: Actor,
    flow: str,
    text: str,
    *,
    incident: bool,
    decidable: bool,
    invariant: str = "",
    links: Mapping[str, str],
    number: int | None = None,
    seen: int | None = None,
) -> int:
    """Adds a requirement, or replaces the one with this number, and returns the number.

    `links` has the token of each control, with what that control does not cover.
    """
    by.require(*SEE_ALL)
    if not text.strip() or max(map(len, (text, *links.values()))) > MAX_TEXT:
        cause = _("State the requirement. It and each note may have up to %(most)s characters.")
        raise Invalid(cause % {"most": MAX_TEXT})
    if incident and decidable and invariant not in INVARIANTS:
        raise Invalid(_("These answers make it an invariant. Choose its kind."))
    body = {"text": text.strip(), "incident": incident, "decidable": decidable}
    body["invariant"] = invariant if incident and decidable else ""
    with transaction.atomic():
        log.lock(STREAM)
        register = read()
        if number is None:
            _require_room(register, flow)
            number, kept = register.last_number + 1, []
        elif (earlier := register.requirement(number, seen)).flow == flow:
            kept = earlier.links
        else:
            raise Invalid(_("A requirement stays on its flow."))
        body["links"] = [link._asdict() for link in _links(flow, links, kept)]
        log.record(STREAM, event(RECORDED, body, by.id, flow=flow, requirement=number))
    return number


def relink(by: Actor, number: int, seen: int, old: str, new: str) -> None:
    """Accepts a control as it has become. `old` and `new` are tokens."""
    was = read().requirement(number, seen)
    links = {new if link.token == old else link.token: link.uncovered for link in was.links}
    if new not in links:
        raise Invalid(_("The requirement has no such control."))
    record(
        by,
        was.flow,
        was.text,
        incident=was.incident,
        decidable=was.decidable,
        invariant=was.invariant,
        links=links,
        number=number,
        seen=seen,
    )


def withdraw(by: Actor, number: int, seen: int, reason: str) -> None:
    by.require(*SEE_ALL)
    body = {"reason": checked_reason(reason)}
    with transaction.atomic():
        log.lock(STREAM)
        flow = read().requirement(number, seen).flow
        log.record(STREAM, event(WITHDRAWN, body, by.id, flow=flow, requirement=number))


def record_autonomy(by: Actor, flow: str, reason: str, **answers: str) -> None:
    """`answers` has one choice for each of `shapes.QUESTIONS`."""
    by.require(*SEE_ALL)
    require_loaded(flow)
    if any(answers.get(name) not in asked.choices for name, asked in shapes.QUESTIONS.items()):
        raise Invalid(_("Answer all four questions."))
    body = {name: answers[name] for name in shapes.QUESTIONS} | {"reason": checked_reason(reason)}
    log.record(STREAM, event(AUTONOMY, body, by.id, flow=flow))


def require_loaded(flow: str) -> None:
    if flow not in catalog.flows:
        raise NotFound(_("No flow of that name is loaded. Check OVERSIGHT_FLOWS."))


def _require_room(register: Register, flow: str) -> None:
    require_loaded(flow)
    if len(register.requirements) >= MAX_REQUIREMENTS:
        cause = _("The register holds up to %(most)s requirements. Withdraw one first.")
        raise TooLarge(cause % {"most": MAX_REQUIREMENTS})


def _links(flow: str, chosen: Mapping[str, str], kept: list[Link]) -> list[Link]:
    """An earlier link may stay as it was, so that an edit accepts no change unawares."""
    if len(chosen) > MAX_LINKS:
        raise TooLarge(_("Link up to %(most)s controls.") % {"most": MAX_LINKS})
    state = control.current()
    known = {link.token: link for link in kept} | {
        each.token: Link(each.key, each.version, state.policy.version, "")
        for each in controls.offered(flow, state).values()
    }
    if chosen.keys() - known.keys():
        raise Stale(_("A control that you chose has changed or gone meanwhile. Choose again."))
    return [known[token]._replace(uncovered=note.strip()) for token, note in chosen.items()]
