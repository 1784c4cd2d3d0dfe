"""Who sees which runs and checkpoints. Every lookup goes through here."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from approvals.models import Checkpoint, Run
from approvals.words import is_id
from audit.access import Actor, Role
from audit.errors import NotFound

SEE_ALL = (Role.ADMIN, Role.COMPLIANCE)
FEW = 1000  # Runs that are quicker to list than to look for.
# Jumps along an index from each set of groups to the next, where DISTINCT would read every row.
_ONE_FOR_EACH_SET = """
    WITH RECURSIVE sets(name) AS (
        SELECT min(c.groups) {rows}
        UNION ALL
        SELECT (SELECT min(c.groups) {rows} AND c.groups > name) FROM sets WHERE name IS NOT NULL)
    SELECT (SELECT c.id {rows} AND c.groups >= name ORDER BY c.groups LIMIT 1) FROM sets"""


def for_groups(actor: Actor) -> Q:
    theirs = Q(groups="")
    for group in actor.groups:
        theirs |= Q(groups__contains=f",{group},")
    return theirs


def sets_with(actor: Actor, indexed: str) -> list[str]:
    """The values of `groups` that include this reviewer, among the rows of an index by groups.

    `indexed` is that index's condition, as SQL about `c`.
    """
    sql = _ONE_FOR_EACH_SET.format(rows=f"FROM approvals_checkpoint c WHERE {indexed}")
    samples = Checkpoint.objects.filter(for_groups(actor), id__in=RawSQL(sql, ()))
    return [*samples.values_list("groups", flat=True)]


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
    if not actor.has(Role.REVIEWER):
        # With a join, SQLite would gather and sort those of all the agent's runs.
        return checkpoints.filter(Exists(runs_for(actor).filter(id=OuterRef("run"))))
    own = Q(run__started_by=actor.id) | Q(run__on_behalf_of=actor.id)
    return checkpoints.filter(own | _theirs(actor))


def shortcut(actor: Actor, field: str) -> Q:
    """For a list: names the runs of someone who sees few. It changes no answer, but spares
    the database from trying every run in search of a page's worth."""
    if actor.has(*SEE_ALL):
        return Q()
    theirs = Run.objects.filter(started_by=actor.id).values_list("id")
    if actor.has(Role.REVIEWER):
        asked = Checkpoint.objects.filter(groups__in=sets_with(actor, "c.seq > 0"), seq__gt=0)
        requested = Run.objects.filter(on_behalf_of=actor.id, on_behalf_of__gt="")
        theirs = theirs.union(asked.values("run"), requested.values("id"), all=True)
    ids = [id for (id,) in theirs[:FEW]]
    return Q((f"{field}__in", ids)) if len(ids) < FEW else Q()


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
