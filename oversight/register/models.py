from django.db import models


class Firing(models.Model):
    """How often one control fired in one flow on one UTC day. See `oversight.register.firings`."""

    flow = models.CharField(max_length=200)
    control = models.TextField()
    day = models.DateField()
    count = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_count", fields=["flow", "control", "day"])]
