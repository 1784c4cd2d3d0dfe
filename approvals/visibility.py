"""Who sees which runs and checkpoints. Every lookup goes through here."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _

from approvals.models import Checkpoint, Run
from approvals.words import is_id
from audit.access import Actor, Role
from audit.errors import NotFound

SEE_ALL = (Role.ADMIN, Role.COMPLIANCE)


def for_groups(actor: Actor) -> Q:
    theirs = Q(groups="")
    for group in actor.groups:
        theirs |= Q(groups__contains=f",{group},")
    return theirs


def _theirs(actor: Actor) -> Q:
    """A borrowed group does not reach what a rule keeps from deputies."""
    if not actor.borrowed:
        return for_groups(actor)
    return for_groups(actor.borrowing(frozenset())) | (for_groups(actor) & Q(deputies=True))


def runs_for(actor: Actor) -> QuerySet[Run]:
    runs = Run.objects.filter(flow__in=actor.flows) if actor.flows else Run.objects.all()
    if actor.has(*SEE_ALL):
        return runs
    own = Q(started_by=actor.id)
    if not actor.has(Role.REVIEWER):
        return runs.filter(own, drill=False)  # A drill only borrows its agent's name.
    asked = Checkpoint.objects.filter(_theirs(actor), run=OuterRef("pk"))
    return runs.filter(own | Q(on_behalf_of=actor.id) | Exists(asked))


def checkpoints_for(actor: Actor) -> QuerySet[Checkpoint]:
    checkpoints = Checkpoint.objects.all()
    if actor.flows:
        checkpoints = checkpoints.filter(run__flow__in=actor.flows)
    if actor.has(*SEE_ALL):
        return checkpoints
    own = Q(run__started_by=actor.id)
    if not actor.has(Role.REVIEWER):
        return checkpoints.filter(own, run__drill=False)
    return checkpoints.filter(own | Q(run__on_behalf_of=actor.id) | _theirs(actor))


def put_to(actor: Actor) -> QuerySet[Checkpoint]:
    """What this reviewer's groups are asked, whoever started the run."""
    return Checkpoint.objects.filter(_theirs(actor))


def inbox_for(actor: Actor) -> QuerySet[Checkpoint]:
    """What is waiting for this reviewer: their groups' work, without their own requests."""
    own = Q(run__started_by=actor.id) | Q(run__on_behalf_of=actor.id)
    return checkpoints_for(actor).filter(_theirs(actor), ~own, status="pending")


def get_run(actor: Actor, run_id: str) -> Run:
    if is_id(run_id) and (run := runs_for(actor).filter(id=run_id).first()):
        return run
    raise NotFound(_("There is no such run, or it is not yours to see."))


def get_checkpoint(actor: Actor, checkpoint_id: str) -> Checkpoint:
    visible = checkpoints_for(actor).select_related("run")
    if is_id(checkpoint_id) and (checkpoint := visible.filter(id=checkpoint_id).first()):
        return checkpoint
    raise NotFound(_("There is no such checkpoint, or it is not yours to see."))
