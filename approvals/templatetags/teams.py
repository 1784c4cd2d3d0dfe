from django import template

from approvals.models import Checkpoint
from approvals.teams.panel import Panel
from audit.access import Actor

register = template.Library()


@register.simple_tag
def team_of(actor: Actor, checkpoint: Checkpoint) -> Panel:
    return Panel(actor, checkpoint)


@register.filter
def group_names(checkpoint: Checkpoint) -> str:
    return checkpoint.groups.strip(",").replace(",", ", ")
