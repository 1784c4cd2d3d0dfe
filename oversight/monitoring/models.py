"""Indexes into the log. They hold no content, and can be made again from it."""

from django.db import models


class RunFacts(models.Model):
    """One ended run. Drills have none. See `oversight.monitoring.facts`."""

    run = models.CharField(primary_key=True, max_length=32)
    leaf = models.BigIntegerField()  # Of its last event. Rows are added in this order.
    flow = models.CharField(max_length=200)
    path = models.TextField()  # "account/close_account", or empty if it entered no nested flow.
    route = models.CharField(max_length=200)  # The first of the path, or else the flow.
    status = models.CharField(max_length=12)
    candidate = models.CharField(max_length=200)  # Empty for the flow as it is deployed.
    # The first of each version that the run met.
    model = models.TextField()
    guidance = models.CharField(max_length=64)
    flow_version = models.CharField(max_length=64)
    policy = models.IntegerField(null=True)
    asked = models.BooleanField()  # A reviewer was asked. A question to the requester is not that.
    rejections = models.IntegerField()  # With what was sent back.
    denials = models.IntegerField()
    failures = models.IntegerField()  # Steps that failed for good, and the run if it did.
    retries = models.IntegerField()
    cost = models.BigIntegerField()  # Millionths of a US dollar.
    unpriced = models.BooleanField(default=False)  # Some of its cost is not known.
    latency = models.BigIntegerField()  # Milliseconds, without waits for people and signals.
    ended = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="facts_by_flow", fields=["flow", "leaf"])]


class Day(models.Model):
    """The runs that ended on one path in one UTC day. See `oversight.monitoring.sums`."""

    day = models.DateField()
    flow = models.CharField(max_length=200)
    path = models.TextField()
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_day", fields=["day", "flow", "path"])]


class Versions(models.Model):
    """What a flow's runs last met. See `oversight.monitoring.changes`."""

    flow = models.CharField(primary_key=True, max_length=200)
    parts = models.JSONField(default=dict)


class Change(models.Model):
    """Where a flow's runs began to meet another model, prompt or policy."""

    flow = models.CharField(max_length=200)
    run = models.CharField(max_length=32)  # The first that did. Ids sort by time.
    time = models.DateTimeField()
    what = models.JSONField(default=list)  # Each has `kind`, `flow`, `before` and `after`.
    # The rest is kept by `oversight.monitoring.drift`.
    before = models.IntegerField(default=0)  # The runs that were compared.
    after = models.IntegerField(default=0)
    drift = models.JSONField(default=list)
    settled = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(name="change_by_flow", fields=["flow", "run"]),
            models.Index(name="change_time", fields=["time"]),
        ]


class Proposal(models.Model):
    """Something that a person might do. See `oversight.monitoring.proposals`."""

    id = models.CharField(primary_key=True, max_length=16)
    kind = models.CharField(max_length=12)
    flow = models.CharField(max_length=200)
    evidence = models.JSONField()  # Counts, names from code, and places in the log.
