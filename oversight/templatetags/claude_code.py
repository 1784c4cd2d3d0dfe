from django import template

from approvals.policy.outside import SHELLS
from audit.events import Event
from audit.pages.markdown import rendered
from audit.values import Json
from oversight.gateway.claude_code.review import file_change

register = template.Library()
register.filter(file_change)
register.filter("markdown", lambda text: rendered(str(text)))


@register.filter
def beside_command(arguments: dict[str, Json]) -> dict[str, Json]:
    return {name: arguments[name] for name in arguments if name not in ("command", "description")}


@register.filter
def runs_command(opened: Event) -> bool:
    return opened.entry.get("tool") in SHELLS and "command" in opened.body["arguments"]
