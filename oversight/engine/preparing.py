"""Turns what a flow proposes into the call that the gate judges."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from approvals.catalog import Arguments
from approvals.gate.passage import Guards
from approvals.gate.steps import Call, Guarded, Preview, Step
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json, canonical
from oversight.engine.frames import Frame, current
from oversight.engine.guarding import Guarding
from oversight.engine.threads import attempt, awaited
from oversight.previews import stored_preview

if TYPE_CHECKING:
    from oversight.tools import Tool


class PreviewFailed(Exception):
    def __init__(self, error: BaseException) -> None:
        self.error = error


class Preparation:
    def __init__(
        self, frame: Frame, step: Step, tool: "Tool[..., Any]", notes: dict[str, Json]
    ) -> None:
        self.frame, self.step, self.tool, self.notes = frame, step, tool, notes

    def call(self, proposed: dict[str, Any]) -> tuple[Call, Guards]:
        """Raises `Invalid` for the flow's arguments. It and the guards raise `PreviewFailed`."""
        if earlier := self.step.open_intent():
            arguments = self._recorded(earlier.body["arguments"])
            if arguments.stored != earlier.body["arguments"]:
                self.frame.replay.block(
                    f"The parameters of {self.tool.name} changed between two attempts."
                )
            # The first attempt may have changed what a fresh preview would say.
            call = self._call(arguments, earlier.body["preview"])
        else:
            given = on_record(self.step.events)
            arguments = (
                self.tool.final_arguments(proposed) if given is None else self._recorded(given)
            )
            call = self._previewed(arguments)
        guarding = Guarding(self.frame, self.step.key, "before", self.tool.name)
        if not guarding.guards:
            return call, Guarded
        # Another attempt repeats the first exactly, so no guard rewrites it.
        rewritten = None if earlier else self._rewritten
        return call, cache(lambda: guarding.before(call, self.tool.signature.decode, rewritten))

    def _recorded(self, stored: dict[str, Json]) -> Arguments:
        try:
            return self.tool.final_arguments(stored)
        except Invalid as error:
            self.frame.replay.block(
                f"The recorded arguments of {self.tool.name} no longer fit: {error}"
            )

    def _rewritten(self, call: Call, changes: dict[str, Any]) -> Call:
        return self._previewed(self.tool.final_arguments(call.arguments.stored | changes))

    def _previewed(self, arguments: Arguments) -> Call:
        if self.tool.preview is None:
            return self._call(arguments, None)
        if self.step.maybe_lost(self.tool.effect):
            # If the call was made, a fresh preview would mislead, or refuse it as done already.
            asked = (each.body for each in self.step.all("checkpoint.opened")[::-1])
            same = (body["preview"] for body in asked if body["arguments"] == arguments.stored)
            return self._call(arguments, next(same, None))
        approval = self.step.approval()
        edited = approval and "arguments" in approval[1].body
        unedited = (
            preview_of(self.tool, approval[0].body["arguments"]) if approval and edited else None
        )
        return self._call(arguments, preview_of(self.tool, arguments.stored), unedited)

    def _call(
        self, arguments: Arguments, preview: Preview | None, unedited: Preview | None = None
    ) -> Call:
        tool, place = self.tool, [self.step.journal.run_id, self.step.key, arguments.stored]
        return Call(
            tool.name,
            tool.effect,
            arguments,
            key=sha256(canonical(place)).hexdigest()[:32],
            repeatable=tool.repeatable,
            editable=tool.editable,
            once=tool.once,
            plan_first=self.frame.plan_first,
            preview=preview,
            unedited_preview=unedited,
            notes=self.notes,
        )


def preview_of(tool: "Tool[..., Any]", stored: dict[str, Json]) -> Preview | None:
    if tool.preview is None:
        return None
    replaced = current("A preview").replay.surroundings.previews
    describe: Callable[..., Any] = replaced.get(tool.name, tool.preview)
    decode = tool.signature.decode
    preview, error = attempt(
        lambda: stored_preview(awaited(describe(**decode(stored)))), tool.timeout
    )
    if error:
        raise PreviewFailed(error)
    return dict(preview)


def on_record(events: list[Event]) -> dict[str, Json] | None:
    """The arguments before any guard's rewrite. Once recorded, they count over the flow's own:
    a default may differ each time, and a reviewer may have edited them."""
    given: dict[str, Json] | None = None
    shown: dict[str, Json] = {}
    for event in events:
        if "arguments" not in event.body or event.entry.get("kind") == "in_doubt":
            continue
        arguments = event.body["arguments"]
        if event.type == "checkpoint.decided":
            given = (given or {}) | {n: v for n, v in arguments.items() if v != shown.get(n)}
        else:
            given, shown = dict(event.body.get("proposed", arguments)), arguments
    return given
