"""Accounts, and the small indexes into the log. Index rows hold no user content."""

import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Coalesce, Lower
from django.utils import timezone

from approvals.words import CheckpointStatus, Kind, Status, new_id, stream_of
from audit.access import Actor, Role


def new_pseudonym() -> str:
    return f"u-{secrets.token_hex(8)}"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True)
    pseudonym = models.CharField(max_length=60, unique=True, default=new_pseudonym)
    is_active = models.BooleanField(default=True)
    is_reviewer = models.BooleanField(default=False)
    is_compliance = models.BooleanField(default=False)
    is_admin = models.BooleanField(default=False)
    is_agent = models.BooleanField(default=False)
    groups = models.ManyToManyField(Group, related_name="reviewers")
    email = models.EmailField(default="", db_default="")
    language = models.CharField(max_length=8, default="", db_default="")  # Empty: the browser's.
    time_zone = models.CharField(max_length=64, default="", db_default="")  # Empty: the site's.
    muted = models.TextField(default="", db_default="")  # Topics that they want no mail about.
    # Set for a person who signs in through single sign-on: a digest of issuer and `sub`.
    external_id = models.CharField(max_length=64, default="", db_default="")

    objects = UserManager()
    USERNAME_FIELD = "username"

    class Meta:
        constraints = [
            models.UniqueConstraint(Lower("username"), name="user_name_in_any_case"),
            models.UniqueConstraint(
                name="one_user_per_identity", fields=["external_id"], condition=~Q(external_id="")
            ),
            models.CheckConstraint(
                name="agent_holds_no_other_role",
                condition=Q(is_agent=False)
                | Q(is_reviewer=False, is_compliance=False, is_admin=False),
            ),
        ]

    @property
    def roles(self) -> frozenset[Role]:
        return frozenset(role for role in Role if self.is_active and getattr(self, f"is_{role}"))

    @cached_property
    def actor(self) -> Actor:
        lenders = Absence.objects.lending().filter(deputy=self).values("user")
        held = User.groups.through.objects.filter(user__in=lenders.union(self._itself()))
        rows = held.values_list("user__pseudonym", "group__name") if self.is_reviewer else ()
        return self.holding(rows)

    def _itself(self) -> models.QuerySet["User", Any]:
        return User.objects.filter(pk=self.pk).values("pk")

    def holding(self, memberships: Iterable[tuple[str, str]]) -> Actor:
        """Takes (pseudonym, group) of this person, and of those whose deputy they are."""
        held = frozenset(memberships)
        own = frozenset(group for who, group in held if who == self.pseudonym)
        lent = frozenset((who, group) for who, group in held if group not in own)
        return Actor(self.pseudonym, self.username, self.roles, own).borrowing(lent)


class AbsenceQuerySet(models.QuerySet["Absence"]):
    def ahead(self) -> Self:
        """Those that are under way or still to come."""
        return self.filter(end__gt=timezone.now())

    def current(self) -> Self:
        return self.ahead().filter(start__lte=timezone.now())

    def lending(self) -> Self:
        """Nobody lends what they no longer hold."""
        return self.current().filter(user__is_active=True, user__is_reviewer=True)


class Absence(models.Model):
    """See `approvals.teams.absences`. The row goes when it is over, and the log keeps it."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    deputy = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    start = models.DateTimeField()
    end = models.DateTimeField()

    objects = AbsenceQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(name="absence_has_length", condition=Q(end__gt=F("start"))),
            models.CheckConstraint(name="nobody_is_own_deputy", condition=~Q(deputy=F("user"))),
        ]

    @property
    def begun(self) -> bool:
        return self.start <= timezone.now()


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    flows = models.JSONField(default=list)
    created = models.DateTimeField(auto_now_add=True)
    revoked = models.DateTimeField(null=True)


class Invitation(models.Model):
    """An account that does not exist yet. The row goes when it is accepted or withdrawn."""

    digest = models.CharField(max_length=64, unique=True)
    pseudonym = models.CharField(max_length=60, default=new_pseudonym)
    username = models.CharField(max_length=150)
    email = models.EmailField(default="")
    roles = models.JSONField()
    groups = models.JSONField()
    invited_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    expires = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="one_invitation_per_name")]


class Control(models.Model):
    """The one row that every intent reads under a share lock. See `approvals.control`."""

    revision = models.CharField(max_length=32)
    state = models.TextField()

    class Meta:
        constraints = [models.CheckConstraint(name="one_control_row", condition=Q(id=1))]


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


class Tally(models.Model):
    """One call counted against a limit or a `once=`. See `approvals.gate.tallies`."""

    key = models.CharField(max_length=64)  # A keyed hash of what is counted, and for whom.
    seq = models.BigIntegerField()
    time = models.DateTimeField()
    expires = models.DateTimeField(null=True)
    # Running totals, as decimal text: the sum over any window is two lookups.
    before = models.TextField()
    after = models.TextField()
    run = models.CharField(max_length=32)

    class Meta:
        constraints = [models.UniqueConstraint(name="tally_no_fork", fields=["key", "seq"])]
        indexes = [
            models.Index(name="tally_window", fields=["key", "time", "seq"]),
            models.Index(
                name="tally_expiry", fields=["expires"], condition=Q(expires__isnull=False)
            ),
        ]


class Draft(models.Model):
    """One admin's unpublished text for one layer of policy. See `approvals.policy.drafts`."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    layer = models.CharField(max_length=210)
    author = models.CharField(max_length=60)
    text = models.TextField()
    base = models.TextField(default="")  # The layer's text that `text` is a change to.
    reason = models.TextField(default="")
    updated = models.DateTimeField(auto_now=True)
    proposed = models.DateTimeField(null=True)  # Set while it waits for a second admin.
    declined_by = models.CharField(max_length=60, default="")
    declined_because = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(name="one_draft_each", fields=["author", "layer"])]


class Message(models.Model):
    """One mail, chat message or webhook in the outbox. See `approvals.notifications.delivery`."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    destination = models.CharField(max_length=60)  # Its name. The address is never stored.
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    topic = models.CharField(max_length=12)
    letter = models.TextField(default="")  # A finished mail, encrypted, until it is delivered.
    status = models.CharField(max_length=12, default="pending")
    created = models.DateTimeField(auto_now_add=True)
    due = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    tried = models.DateTimeField(null=True)
    fault = models.TextField(default="")  # A sentence, and what goes into its placeholder.
    detail = models.TextField(default="")

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="only_pending_messages_are_due",
                condition=Q(status="pending", due__isnull=False)
                | Q(status__in=["delivered", "dropped", "failed"], due=None),
            )
        ]
        indexes = [
            models.Index(name="message_due", fields=["destination", "due"]),
            models.Index(name="message_created", fields=["destination", "created"]),
            models.Index(name="message_fault", fields=["destination"], condition=Q(fault__gt="")),
        ]


class Notification(models.Model):
    """One thing to tell one destination. A burst of them is bundled into one `Message`."""

    destination = models.CharField(max_length=60)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    topic = models.CharField(max_length=12)
    checkpoint = models.ForeignKey(Checkpoint, models.CASCADE, related_name="+", db_index=False)
    created = models.DateTimeField(auto_now_add=True)
    message = models.ForeignKey(Message, models.CASCADE, null=True, related_name="notifications")

    class Meta:
        indexes = [
            models.Index(
                name="notification_loose",
                fields=["destination", "user", "topic"],
                condition=Q(message=None),
            )
        ]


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


class OutsideAgent(models.Model):
    """A name under which an outside agent has held a conversation. See `approvals.outside`."""

    name = models.CharField(primary_key=True, max_length=100)


class CallPlace(models.Model):
    """Which conversation holds an outside call, so that one id is reviewed once."""

    key = models.CharField(primary_key=True, max_length=64)  # A keyed hash of its user and id.
    run = models.CharField(max_length=32)
    # A keyed hash of the attempt that took up an `allow` which was given to none, as a hook's is.
    attempt = models.CharField(max_length=64, db_default="")


class Definition(models.Model):
    """One exact definition of an MCP tool. See `oversight.gateway.mcp.definitions`."""

    seq = models.BigIntegerField(primary_key=True)  # Of the event that holds it.
    tool = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    actor = models.CharField(max_length=60, db_index=True)  # Whose proxy saw it first.
    effect = models.CharField(max_length=12, default="")  # Empty until an admin confirms it,
    confirmed = models.BigIntegerField(null=True)  # by this event.

    class Meta:
        constraints = [models.UniqueConstraint(name="definition_once", fields=["tool", "digest"])]


class LastListed(models.Model):
    """The definition that a user's proxy last saw of a tool. None if the server gave none."""

    actor = models.CharField(max_length=60)
    tool = models.CharField(max_length=200)
    definition = models.ForeignKey(Definition, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(name="listed_once", fields=["actor", "tool"])]
