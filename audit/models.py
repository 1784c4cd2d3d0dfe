from typing import Any

from django.db import models
from django.db.models import OuterRef, Q, Subquery, Value
from django.db.models.functions import NullIf
from django.db.models.lookups import In

from audit.events import SYSTEM, Event

# The types that begin with "checkpoint.". SQLite finds no partial index through a LIKE.
OF_CHECKPOINTS = Q(type__gt="checkpoint", type__lt="checkpointz")


class KindOf(models.Func):
    """The first letters of a checkpoint's kind, from its entry's line.

    Entries are canonical, and a quote inside a value is escaped, so only the field matches.
    """

    LETTERS = 4
    function = "instr"
    template = (
        f"""substr(%(expressions)s, %(function)s(%(expressions)s, '"kind":"') + 8, {LETTERS})"""
    )
    output_field = models.TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **more: Any) -> Any:
        return self.as_sql(compiler, connection, function="strpos")


class Stream(models.Model):
    """The head of a stream. Its row is the only lock that an append takes."""

    name = models.CharField(primary_key=True, max_length=200)
    seq = models.IntegerField()
    hash = models.CharField(max_length=64, null=True)  # noqa: DJ001


class Body(models.Model):
    """The exact text that an entry's digest covers. Erasure deletes the row."""

    pk = models.CompositePrimaryKey("stream", "seq")
    stream = models.CharField(max_length=200)
    seq = models.IntegerField()
    salt = models.CharField(max_length=32)
    text = models.TextField()


def its_body() -> models.QuerySet[Body]:
    """For a subquery of entries. Empty once the body is erased."""
    return Body.objects.filter(stream=OuterRef("stream"), seq=OuterRef("seq"))


class EntryQuerySet(models.QuerySet["Entry"]):
    def with_bodies(self) -> "EntryQuerySet":
        return self.annotate(body=Subquery(its_body().values("text")))

    def sifted(self, *types: str) -> "EntryQuerySet":
        """For entries that are found by stream or id. The type's index reaches the whole log,
        so it is hidden from the planner."""
        return self.filter(In(NullIf("type", Value("")), types))


class Entry(models.Model):
    """`line` is what is hashed; the other columns repeat parts of it for filtering."""

    stream = models.CharField(max_length=200)
    seq = models.IntegerField()
    type = models.CharField(max_length=60)
    time = models.DateTimeField()
    actor = models.CharField(max_length=60)
    root = models.CharField(max_length=200)
    flow = models.CharField(max_length=200)
    tool = models.CharField(max_length=200)
    verdict = models.CharField(max_length=30)
    line = models.TextField()

    objects = EntryQuerySet.as_manager()
    body: str | None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["stream", "seq"], name="entry_no_fork")]
        # Lists are ordered by time. A filter uses a partial index on SQLite only if it repeats
        # the index's condition, as in `.filter(tool=name, tool__gt="")`.
        indexes = [
            models.Index(fields=["time"], name="entry_time"),
            models.Index(fields=["type", "time"], name="entry_type"),
            models.Index(fields=["flow", "time"], name="entry_flow"),
            models.Index(fields=["tool", "time"], name="entry_tool", condition=Q(tool__gt="")),
            models.Index(
                fields=["verdict", "time"], name="entry_verdict", condition=Q(verdict__gt="")
            ),
            models.Index(fields=["actor", "time"], name="entry_actor", condition=~Q(actor=SYSTEM)),
            models.Index(KindOf("line"), "time", name="entry_kind", condition=OF_CHECKPOINTS),
        ]

    def event(self) -> Event:
        """Needs `with_bodies()`."""
        return Event.parse(self.line, self.body)


class Unsealed(models.Model):
    """Entries that have no place in the tree yet, queued in the commit that adds them.

    Ids commit out of order, so remembering the highest sealed id would skip some.
    """

    entry_id = models.BigIntegerField(primary_key=True)


class Leaf(models.Model):
    """An entry's place in the Merkle tree."""

    index = models.BigIntegerField(primary_key=True)
    entry = models.OneToOneField(Entry, models.DO_NOTHING, db_constraint=False)


class Node(models.Model):
    """The root of the 2**level leaves from index * 2**level on. Small subtrees are not stored."""

    pk = models.CompositePrimaryKey("level", "index")
    level = models.SmallIntegerField()
    index = models.BigIntegerField()
    hash = models.CharField(max_length=64)


class KeyRecord(models.Model):
    """Says which keys are this log's, so that no others are taken for them."""

    verifier = models.CharField(primary_key=True, max_length=200)
    hash_check = models.CharField(max_length=64)


class Watch(models.Model):
    """Where one of the duties that guard the proof stands. See `audit.witness`."""

    name = models.CharField(primary_key=True, max_length=20)
    position = models.BigIntegerField(default=0)  # The entries checked or delivered.
    until = models.BigIntegerField(default=0)  # The entries that the attempt in hand covers.
    at = models.DateTimeField(null=True)  # When it last came to an end.
    due = models.DateTimeField(null=True)
    fault = models.TextField(default="")
    faultless = models.BooleanField(default=True)  # So far, in the round in hand.
    reported = models.BooleanField(default=False)  # The fault has its event and its incident.


class Subject(models.Model):
    """Says that a run's stream holds data about a person, named by a keyed hash."""

    key = models.CharField(max_length=64)
    stream = models.CharField(max_length=200, db_index=True)
    step = models.CharField(max_length=200, default="")  # Empty: the whole run.

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["key", "stream", "step"], name="subject_once")
        ]


class Hold(models.Model):
    """One thing that a legal hold covers. See `audit.erasure.holds`."""

    hold = models.CharField(max_length=32, db_index=True)
    target = models.CharField(max_length=200, db_index=True)
    source = models.CharField(max_length=200, default="")
    released = models.BooleanField(default=False)


class Outstanding(models.Model):
    """A stream that an erasure has yet to finish with. See `audit.erasure.erasing`."""

    erasure = models.CharField(max_length=32)  # Empty: the retention period.
    stream = models.CharField(max_length=200)
    key = models.CharField(max_length=64, default="")  # The subject's. Empty: every body goes.
    # When to try. Never, until a hold is released or retention is changed.
    due = models.DateTimeField(null=True, db_index=True)
    cause = models.CharField(max_length=12, default="")  # What deferred it last.
    deleted = models.BooleanField(default=False)  # Only the database's own files are left to clear.

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["erasure", "stream"], name="outstanding_once")
        ]


class StoredFile(models.Model):
    """The bytes that a reference in a body stands for. See `audit.stored_files`."""

    digest = models.CharField(primary_key=True, max_length=64)
    reference = models.TextField()
    size = models.IntegerField()
    uploader = models.CharField(max_length=60, db_index=True)  # Empty: a tool made it.
    created = models.DateTimeField()
    salt = models.CharField(max_length=32)
    data = models.BinaryField()  # Last, so that SQLite reads the others without it.


class FileUse(models.Model):
    """A stream holds a file. The constraint keeps a file that a run takes as it is pruned."""

    file = models.ForeignKey(StoredFile, models.DO_NOTHING, db_index=False)
    stream = models.CharField(max_length=200, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "stream"], name="file_use_once")]


class Job(models.Model):
    """Long work that a worker does for a person. See `audit.jobs`."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    kind = models.CharField(max_length=60)
    about = models.CharField(max_length=200, default="")  # What a page finds it by.
    owner = models.CharField(max_length=60)
    # Erasure does not reach a job, so these hold references to content and never content.
    parameters = models.JSONField()
    result = models.JSONField(null=True)
    error = models.TextField(default="")
    status = models.CharField(max_length=12, default=Status.QUEUED)
    doing = models.CharField(max_length=100, default="")
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    attempts = models.IntegerField(default=0)
    created = models.DateTimeField(auto_now_add=True)
    # When a worker should take it: at once, or when its lease runs out.
    due = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="live_jobs_are_due",
                condition=Q(due__isnull=False, status__in=["queued", "running"])
                | Q(due=None, status__in=["completed", "failed", "cancelled"]),
            )
        ]
        indexes = [
            models.Index(name="job_due", fields=["due"], condition=Q(due__isnull=False)),
            models.Index(name="job_about", fields=["kind", "about", "id"]),
        ]

    @property
    def live(self) -> bool:
        return self.due is not None
