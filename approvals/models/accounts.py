"""People and agents, and how they get in."""

import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower
from django.utils import timezone

from approvals.words import new_id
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
