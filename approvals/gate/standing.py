"""Whether an approval still stands for the call that is about to run."""

from datetime import datetime

from approvals.checkpoints import votes
from approvals.gate.contract import Clause
from approvals.gate.steps import Call, Preview, Step
from approvals.policy.verdicts import Ground, Ruling
from approvals.words import Verdict
from audit.events import Event
from audit.language import gettext_noop
from audit.values import Json, canonical

ASK_AGAIN = Ruling.of(
    [Ground(Verdict.ASK, "approval", gettext_noop("The earlier approval no longer fits."))]
)


def lacking(step: Step, call: Call, ruling: Ruling) -> dict[str, Json]:
    """Empty if the approval stands. Otherwise, what the new checkpoint tells its reviewer."""
    approval = step.approval()
    if step.journal.history.void and (approval is None or is_void(step, approval[0])):
        raisers = [each.entry["actor"] for each in step.events if each.body.get("raised")]
        return {"reopened": None, "barred": raisers}
    if approval is None:
        withdrawn = step.last and step.last.type == "checkpoint.withdrawn"
        same = {"arguments": call.arguments.stored, "preview": call.preview}
        return {"reopened": {"cause": "policy", **same} if withdrawn else None}
    opened, decided = approval
    cause = _cause(opened.body, decided.body, call, ruling)
    if cause is None:
        return {}
    earlier = {name: opened.body[name] for name in ("arguments", "preview")}
    # Whoever raised a number may not approve it, however often the checkpoint reopens.
    barred = opened.body.get("barred", []) + [decided.entry["actor"]] * (cause == "raised")
    return {"reopened": {"cause": cause, **earlier}, "barred": barred}


def is_void(step: Step, opened: Event) -> bool:
    """An approval from before a restore may have been used, or its run stopped, since."""
    return opened.entry["checkpoint"] in step.journal.history.void


def met_by_plan(clause: Clause, call: Call, ruling: Ruling) -> list[Ground]:
    """The grounds for asking that the approval of the plan has answered."""
    if not clause.step.get("covered") or _binding(call.preview) != _binding(clause.step["preview"]):
        return []
    given = clause.approval[1].body["votes"]
    rulings = (Ruling.of([ground]) for ground in ruling.grounds if ground.by_plan)
    return [r.grounds[0] for r in rulings if votes.satisfied(r.needs, given, r.handling)]


def deadline(opened: Event, ruling: Ruling) -> datetime:
    """The shorter of the expiry that the reviewer saw and the one in force now."""
    promised = datetime.fromisoformat(opened.body["deadline"])
    asking = ruling.grounds if ruling.verdict is Verdict.ASK else ()
    current = [opened.time + ground.expires for ground in asking if ground.expires]
    return min([promised, *current])


def _cause(
    request: dict[str, Json], decision: dict[str, Json], call: Call, ruling: Ruling
) -> str | None:
    edited = "arguments" in decision
    if decision.get("raised"):
        return "raised"
    if canonical(decision.get("arguments", request["arguments"])) != canonical(
        call.arguments.stored
    ):
        return "arguments"
    if _binding(call.unedited_preview if edited else call.preview) != _binding(request["preview"]):
        return "preview"
    if call.preview and not set(call.preview["warnings"]) <= set(request["preview"]["warnings"]):
        return "preview"
    if not votes.satisfied(ruling.needs, decision["votes"], ruling.handling):
        return "edited" if edited else "policy"
    shown = {ground.get("mark") for ground in request["why"]}
    if any(ground.mark and ground.mark not in shown for ground in ruling.grounds):
        return "finding"
    return None


def _binding(preview: Preview | None) -> bytes:
    rows = [row for row in preview["rows"] if not row["informative"]] if preview else []
    return canonical(preview and {**preview, "rows": rows})
