"""The small indexes into the log, which hold no user content."""

from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals.words import CheckpointStatus, Kind, Status, stream_of


class Run(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    flow = models.CharField(max_length=200)
    status = models.CharField(max_length=12)
    started_by = models.CharField(max_length=60)
    on_behalf_of = models.CharField(max_length=60, default="")
    idempotency_key = models.CharField(max_length=64, default="")
    created = models.DateTimeField()
    updated = models.DateTimeField()
    # When a worker should take it: at once, after a backoff, or when its lease runs out.
    due = models.DateTimeField(null=True)
    epoch = models.IntegerField(default=0)
    lost_leases = models.IntegerField(default=0)
    cost = models.BigIntegerField(default=0)  # Millionths of a US dollar.
    title_seq = models.IntegerField(null=True)  # Its latest `run.named` event.
    status_seq = models.IntegerField(default=1)  # The event that explains its status.
    drill = models.BooleanField(default=False, db_default=False)  # See `approvals.drills`.

    class Meta:
        constraints = [
            models.CheckConstraint(name="run_status", condition=Q(status__in=[*map(str, Status)])),
            models.CheckConstraint(
                name="only_live_runs_are_due",
                condition=Q(due=None) | Q(status__in=["queued", "running", "waiting"]),
            ),
            # A worker takes only what is due, and acts only for a run that is running.
            models.CheckConstraint(
                name="a_drill_never_runs",
                condition=Q(drill=False) | Q(due__isnull=True, status__in=["waiting", "stopped"]),
            ),
            models.UniqueConstraint(
                name="run_started_once",
                fields=["idempotency_key"],
                condition=Q(idempotency_key__gt=""),
            ),
        ]
        indexes = [
            models.Index(name="run_due", fields=["due"], condition=Q(due__isnull=False)),
            models.Index(name="run_by_status", fields=["status", "id"]),
            models.Index(name="run_by_flow", fields=["flow", "id"]),
            models.Index(name="run_by_starter", fields=["started_by", "id"]),
            models.Index(
                name="run_on_behalf", fields=["on_behalf_of"], condition=Q(on_behalf_of__gt="")
            ),
        ]

    @property
    def stream(self) -> str:
        return stream_of(self.id)


class Checkpoint(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    run = models.ForeignKey(Run, models.PROTECT, related_name="checkpoints", db_index=False)
    seq = models.IntegerField()  # Its `checkpoint.opened` event.
    kind = models.CharField(max_length=12)
    flow = models.CharField(max_length=200)
    tool = models.CharField(max_length=200)
    status = models.CharField(max_length=12)
    groups = models.TextField()  # ",finance,legal," or empty when any reviewer may decide.
    opened = models.DateTimeField()
    deadline = models.DateTimeField(null=True)
    closed = models.DateTimeField(null=True)
    risk = models.SmallIntegerField(db_default=0)  # See `approvals.checkpoints.risk`.
    deputies = models.BooleanField(db_default=True)  # Whether a borrowed group may see it.
    # The rest is kept by `approvals.teams`.
    follow_up = models.DateTimeField(null=True)  # When the scheduler next looks at it.
    told = models.DateTimeField(null=True)  # When its reviewers were last told or reminded.
    escalated = models.BooleanField(db_default=False)
    unfillable = models.BooleanField(db_default=False)
    headcount = models.IntegerField(null=True)  # A group this large can fill its quorum.
    claimed_by = models.CharField(max_length=60, db_default="")
    claimed_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="checkpoint_event", fields=["run", "seq"]),
            models.CheckConstraint(name="checkpoint_kind", condition=Q(kind__in=[*map(str, Kind)])),
            models.CheckConstraint(
                name="checkpoint_status", condition=Q(status__in=[*map(str, CheckpointStatus)])
            ),
        ]
        indexes = [
            models.Index(name="checkpoint_by_status", fields=["status", "id"]),
            # Every row meets the condition. It keeps SQLite from preferring this index elsewhere.
            models.Index(name="checkpoint_by_groups", fields=["groups"], condition=Q(seq__gt=0)),
            models.Index(name="checkpoint_deadline", fields=["deadline"], condition=Q(closed=None)),
            models.Index(
                *("status", "groups", F("risk").desc(), Coalesce("deadline", "opened"), "id"),
                name="checkpoint_queue",
                condition=Q(closed=None),
            ),
            models.Index(
                name="checkpoint_similar",
                fields=["flow", "tool", "kind", "groups", "closed"],
                condition=Q(closed__isnull=False),
            ),
            models.Index(
                name="checkpoint_follow_up",
                fields=["follow_up"],
                condition=Q(follow_up__isnull=False),
            ),
            models.Index(
                name="checkpoint_unfillable",
                fields=["id"],
                condition=Q(unfillable=True, closed=None),
            ),
        ]

    @property
    def stream(self) -> str:
        return stream_of(self.run_id)

    @property
    def claimant(self) -> str:
        """Empty once the claim has lapsed."""
        return self.claimed_by if self.claimed_until and self.claimed_until > timezone.now() else ""


class RunWord(models.Model):
    """A word of a run's title or references, as a keyed hash. See `approvals.search`."""

    pk = models.CompositePrimaryKey("word", "run")
    word = models.BigIntegerField()
    run = models.CharField(max_length=32)

    class Meta:
        indexes = [models.Index(name="run_word_by_run", fields=["run"])]


class Vote(models.Model):
    """One person's answer to a plan or an action. See `approvals.attention.votes`."""

    entry_id = models.BigIntegerField(primary_key=True)
    leaf = models.BigIntegerField()
    time = models.DateTimeField()
    actor = models.CharField(max_length=60)
    kind = models.CharField(max_length=12)
    flows = models.TextField(default="")  # ",support,refund,": every flow around the step.
    outcome = models.CharField(max_length=12)
    seconds = models.IntegerField(null=True)  # Since the page was first shown to them.
    quick = models.BooleanField()  # Approved as it stood, within seconds.
    place = models.IntegerField()  # Among their consecutive decisions, from 1.
    rule = models.CharField(max_length=220)  # The same in every version of the policy.
    policy = models.IntegerField()
    drill = models.BooleanField()

    class Meta:
        indexes = [
            models.Index(name="vote_time", fields=["time"]),
            models.Index(name="vote_actor", fields=["actor", "time"]),
        ]


class Bookmark(models.Model):
    """How far a background duty has read."""

    name = models.CharField(primary_key=True, max_length=20)
    position = models.BigIntegerField(default=0)
