"""What is in force, what it has counted, and drafts of it."""

from django.db import models
from django.db.models import Q

from approvals.words import new_id


class Control(models.Model):
    """The one row that every intent reads under a share lock. See `approvals.control`."""

    revision = models.CharField(max_length=32)
    state = models.TextField()

    class Meta:
        constraints = [models.CheckConstraint(name="one_control_row", condition=Q(id=1))]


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
