from decimal import Decimal, InvalidOperation
from typing import Any

from django.core.management import CommandParser

from approvals import catalog, control
from approvals.gate.versions import promoted
from audit import commands
from audit.access import operator
from oversight.candidates import canary, deciding, figures, loaded, shadow, trials
from oversight.candidates.trials import CANARY, Trial


def dollars(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError(text) from None


class Command(commands.Command):
    help = "Try another model or another version of a flow, in shadow or as a canary."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="List candidates, shadows and canaries.")
        show = actions.add_parser("show", help="Print the figures of a shadow or canary.")
        stop = actions.add_parser("stop", help="End a shadow or canary.")
        beside = actions.add_parser("shadow", help="Compare it with runs, executing nothing.")
        share = actions.add_parser("canary", help="Give it a share of new runs.")
        promote = actions.add_parser("promote", help="Give it all new runs.")
        retire = actions.add_parser("retire", help="Take a promotion back.")
        for action in (show, stop):
            action.add_argument("id")
        for action in (beside, share, promote, retire):
            action.add_argument("flow")
            action.add_argument("candidate", help="A loaded version's name, or model:NAME.")
        for action in (stop, beside, share, promote, retire):
            action.add_argument("--reason", required=True)
        beside.add_argument("--past", action="store_true", help="The latest runs, not new ones.")
        beside.add_argument("--runs", type=int, default=200)
        beside.add_argument("--dollars", type=dollars, default=Decimal(5), help="Spending cap.")
        share.add_argument("--share", type=int, default=5, help="In percent.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        commands.prepare_database()
        named = [options.get(name, "") for name in ("flow", "candidate", "reason")]
        flow, candidate, reason = named
        match action:
            case "list":
                self._list()
            case "show":
                self._show(trials.get(options["id"]))
            case "stop":
                deciding.stop(operator, trials.get(options["id"]), reason)
                self.stdout.write("It has ended.")
            case "shadow":
                terms = {name: options[name] for name in ("runs", "dollars", "past")}
                self.stdout.write(trials.start_shadow(operator, flow, candidate, reason, **terms))
            case "canary":
                share = options["share"]
                self.stdout.write(
                    trials.start_canary(operator, flow, candidate, reason, share=share)
                )
            case "promote":
                deciding.promote(operator, flow, candidate, reason)
                self.stdout.write(f"New runs of {flow} use {candidate}.")
            case "retire":
                trials.retire(operator, flow, candidate, reason)
                self.stdout.write(f"New runs of {flow} no longer use {candidate}.")

    def _list(self) -> None:
        lines = []
        for flow in sorted(name for name, each in catalog.flows.items() if each.entry):
            in_force = promoted(control.current(), flow)
            for name in dict.fromkeys([*in_force, *loaded(flow)]):
                lines.append(f"{flow}: {name} is {'promoted' if name in in_force else 'loaded'}.")
        lines += map(_standing, trials.every())
        self.stdout.write("\n".join(lines) or "There is no candidate. See docs/candidates.md.")

    def _show(self, trial: Trial) -> None:
        self.stdout.write(_standing(trial))
        if trial.kind == CANARY:
            ended, measures = canary.figures(trial)
            for each in measures:
                self.stdout.write(
                    f"{each.kind} {each.path}".strip()
                    + f": baseline {each.baseline}/{ended.baseline}, "
                    f"candidate {each.candidate}/{ended.candidate}, evidence {each.evidence}%"
                )
            return
        paths = figures.by_path(shadow.compared(trial))
        for on in paths:
            counts = ", ".join(f"{outcome} {runs}" for outcome, runs in on.counts if runs)
            self.stdout.write(f"{on.path or trial.flow}: {counts}")
        for source, target, runs, new in figures.detours(paths):
            never = ", which the baseline never took" * new
            self.stdout.write(f"{source or trial.flow} -> {target or trial.flow}{never}: {runs}")


def _standing(trial: Trial) -> str:
    end = trial.ended
    standing = f"{end.type.partition('.')[2]}. {end.body.get('reason', '')}" if end else "running."
    return f"{trial.id} {trial.kind} of {trial.candidate} for {trial.flow}: {standing}"
