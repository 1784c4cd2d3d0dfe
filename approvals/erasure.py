"""What this app knows that erasure needs: its flows, and what it keeps beside the log."""

from collections.abc import Sequence
from typing import Any

from approvals import outside, search
from approvals.models import Tally
from approvals.words import stream_of
from audit.signals import erasing_streams, flows_wanted


def install() -> None:
    erasing_streams.connect(forget_amounts)
    erasing_streams.connect(search.forget)
    flows_wanted.connect(loaded_flows)


def forget_amounts(streams: Sequence[str], **details: Any) -> None:
    """No limit loosens, and `once=` still knows a repeat: it reads only that a row exists."""
    tallies = Tally.objects.filter(run__in=[name.removeprefix(stream_of("")) for name in streams])
    tallies.filter(expires=None).update(before="0", after="0")
    # A limit over a window still counts these, until they expire and are pruned.
    tallies.exclude(expires=None).update(run="")


def loaded_flows(**details: Any) -> list[str]:
    return outside.with_flows()
