"""Outside agents, their calls and their tools."""

from django.db import models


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
