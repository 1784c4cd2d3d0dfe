"""The register that the demo opens with."""

from approvals import control
from audit import log
from audit.access import operator
from oversight.register import controls, records
from oversight.register.words import Need


def record_all() -> None:
    """Only into a register that nobody has written to."""
    if log.head_of(records.STREAM).seq:
        return
    _record(
        "support",
        "An account is deleted only on the path that closes accounts.",
        Need.NEVER,
        {'flow != "close_account"': "A message can still be sent down that path by mistake."},
    )
    _record(
        "support",
        "An account is deleted only if its owner meant that.",
        Need.CHECKPOINT,
        {"default:delete_account": "The reviewer sees the message, and cannot ask its sender."},
    )
    _record(
        "support",
        "No card number is sent to a model.",
        Need.NEVER,
        {"guard:mask_card_numbers": "It finds 16 digits only. The log keeps the whole message."},
    )
    _record(
        "refund",
        "A refund above €500 is approved by two people from finance.",
        Need.ALWAYS,
        {"args.amount > 500": "A large refund can be claimed as several small ones."},
    )
    _record(
        "refund",
        "No money is paid before a person has approved the plan.",
        Need.IN_ORDER,
        {"plan:refund": ""},
    )
    _record(
        "set_preferences",
        "Marketing mails are turned on only if the customer asked for them.",
        Need.CHECKPOINT,
        {"judgement": "A model reads the message, and nobody checks its answer."},
    )
    for flow, steps, reason in (
        ("support", "routing", "Each kind of message has its own tools, and one model call picks."),
        ("refund", "chain", "The model only reads the claim. Code looks up, bounds and pays."),
    ):
        answers = {"blast_radius": "irreversible", "audit_duty": "advance", "cost": "tight"}
        records.record_autonomy(operator, flow, reason, steps=steps, **answers)


def _record(flow: str, text: str, need: Need, notes: dict[str, str]) -> None:
    """`notes` names a rule by its condition, and any other control by its key."""
    links = {
        each.token: notes[name]
        for each in controls.offered(flow, control.current()).values()
        if (name := each.rule.when if each.rule else each.key) in notes
    }
    decidable = need is not Need.CHECKPOINT
    records.record(
        operator, flow, text, incident=True, decidable=decidable, invariant=need, links=links
    )
