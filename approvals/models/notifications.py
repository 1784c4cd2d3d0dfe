"""The outbox."""

from django.db import models
from django.db.models import Q

from approvals.models.accounts import User
from approvals.models.runs import Checkpoint
from approvals.words import new_id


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
