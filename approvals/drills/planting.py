"""Puts drills among the real requests, at the announced rate.

Of a real request, only its index row is read, so none of its content can reach a drill.
"""

import logging
import time
from random import Random

from django.conf import settings
from django.db import transaction

from approvals import catalog, control
from approvals.catalog import DrillSpec, Rehearsal
from approvals.checkpoints import requests
from approvals.drills import announcing, reveal
from approvals.models import Bookmark, Checkpoint, Run, User
from approvals.words import CheckpointStatus, Status, id_prefix, stream_of
from audit import log
from audit.events import SYSTEM, Event, Head, event

logger = logging.getLogger(__name__)

BOOKMARK = "drills"
MOST_READ = 2000  # Real requests in one round. A longer backlog is not made up for.


def plant_due(dice: Random | None = None) -> None:
    """Each real request since the last round brings a drill of its kind, by chance."""
    dice, announced = dice or Random(), announcing.in_force()
    if announced is None or not catalog.drills:
        return
    now = time.time()
    read = Bookmark.objects.get_or_create(name=BOOKMARK)[0].position
    unmoved = Bookmark.objects.filter(name=BOOKMARK, position=read)
    if not unmoved.update(position=round(now * 10**6)):
        return  # Another scheduler has this round.
    since = max(read / 10**6, announced.time.timestamp())
    new = Checkpoint.objects.filter(id__gte=id_prefix(since), id__lt=id_prefix(now))
    real = new.filter(run__drill=False).select_related("run").order_by("-id")[:MOST_READ]
    chosen = {_kind(each): each for each in real if dice.random() * 100 < announced.rate}
    for each in chosen.values():
        plant_like(each, dice)


def plant_like(real: Checkpoint, dice: Random) -> str | None:
    """The run's id, if some drill asks the same people about the same kind of thing."""
    if _waiting_like(real):
        return None
    offered = [each for each in catalog.drills.values() if each.flow.name == real.run.flow]
    # No person is named as the sender of something that they did not send.
    by_agent = User.objects.filter(pseudonym=real.run.started_by, is_agent=True).exists()
    sender = real.run.started_by if by_agent else SYSTEM
    for drill in dice.sample(offered, len(offered)):
        try:
            rehearsal = drill.rehearse(dice, settings.OVERSIGHT_MODEL, control.current(), sender)
        except Exception as error:  # One author's mistake must not end the other drills.
            logger.error("The drill %s failed: %s: %s", drill.name, type(error).__name__, error)
            continue
        if _is_like(rehearsal.events[-1], real):
            return _plant(drill, rehearsal)
    return None


def _kind(checkpoint: Checkpoint) -> tuple[str, ...]:
    return checkpoint.run.flow, checkpoint.flow, checkpoint.kind, checkpoint.tool, checkpoint.groups


def _waiting_like(real: Checkpoint) -> bool:
    """One at a time, so that drills do not pile up in an inbox that nobody is working on."""
    waiting = Checkpoint.objects.filter(status=CheckpointStatus.PENDING, run__drill=True)
    return any(_kind(each) == _kind(real) for each in waiting.select_related("run"))


def _is_like(opened: Event, real: Checkpoint) -> bool:
    asked = (opened.entry["kind"], opened.entry["flow"], opened.entry.get("tool", ""))
    same_people = requests.marked_groups(opened.body["needs"]) == real.groups
    return same_people and asked == (real.kind, real.flow, real.tool)


def _plant(drill: DrillSpec, rehearsal: Rehearsal) -> str | None:
    events = [Event(each.entry | {"drill": True}, each.body) for each in rehearsal.events]
    started, opened = events[0], events[-1]
    head = Head(started.entry["stream"])
    run_id = head.stream.removeprefix(stream_of(""))
    titles = (each.entry["seq"] for each in events if each.type == "run.named")
    told = {"name": drill.name, "explanation": rehearsal.explanation}
    with transaction.atomic():
        log.lock(announcing.STREAM)
        if announcing.in_force() is None:
            return None
        Run.objects.create(
            id=run_id,
            flow=drill.flow.name,
            status=Status.WAITING,
            started_by=started.entry["actor"],
            created=started.time,
            updated=opened.time,
            cost=sum(each.entry.get("cost", 0) for each in events),
            title_seq=max(titles, default=None),
            status_seq=opened.entry["seq"],
            drill=True,
        )
        log.append(head, log.chain(head, events), requests.open_row(run_id, opened.entry, opened))
        log.record(reveal.stream_about(run_id), event("drill.planted", told, drill=True))
    return run_id
