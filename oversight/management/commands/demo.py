from argparse import ArgumentParser
from typing import Any

from oversight.management.commands import serve
from oversight.site.supervisor import PATIENCE


class Command(serve.Command):
    help = "Serve the shop example, with accounts to sign in to and work waiting."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--no-history", action="store_true", help="play no past runs")

    def handle(self, *args: Any, **options: Any) -> None:
        self.with_history = not options["no_history"]
        super().handle(*args, **options)

    def prepare(self) -> str:
        # The shop's models can be imported only while it is installed, which `help` cannot assume.
        from oversight.shop import accounts, history, requirements, seed

        sign_ins = accounts.sign_ins()
        seed.publish_policy()
        requirements.record_all()
        if self.with_history:
            history.make()
        if seed.open_shop():
            _work_through_runs()
        lines = ["Sign in as one of these, and open the Inbox or the Shop:\n"]
        for user, secret in sign_ins:
            if user.is_agent:
                lines.append(f"\nAPI token of {user.username}:\n\n  {secret}")
            else:
                standing = ", ".join([*sorted(user.roles), *sorted(user.actor.groups)])
                lines.append(f"  {user.username:<14}{secret}  ({standing})")
        return "\n".join(lines)


def _work_through_runs() -> None:
    """Here and not in the worker, so that the inbox is full by the time the address is printed."""
    from oversight.site.celery import worker  # Most commands never need Celery.

    worker.drain(call_again=worker.close)
    worker.wait(PATIENCE)
