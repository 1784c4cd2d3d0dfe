from django import template

from approvals.models import Checkpoint
from approvals.teams import events, marks
from approvals.teams.panel import Panel
from audit.access import Actor

register = template.Library()


@register.simple_tag
def team_of(actor: Actor, checkpoint: Checkpoint) -> Panel:
    return Panel(actor, checkpoint)


@register.inclusion_tag("approvals/teams/pointer.html")
def team_pointer(checkpoint: Checkpoint) -> dict[str, object]:
    """The panel comes after the decision, and nobody should decide without knowing of these."""
    comments = [each for each in events.history(checkpoint) if "comment" in each.body]
    return {"marks": marks.of([checkpoint])[checkpoint.id], "comments": len(comments)}


@register.filter
def group_names(checkpoint: Checkpoint) -> str:
    return checkpoint.groups.strip(",").replace(",", ", ")
