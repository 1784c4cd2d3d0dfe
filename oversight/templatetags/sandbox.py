from django import template
from pydantic import ValidationError

from audit.values import Json
from oversight.sandbox import CommandResult

register = template.Library()


@register.filter
def command_result(value: Json) -> CommandResult | None:
    """Only a value of exactly this shape, so that drawing it as one hides nothing."""
    try:
        return CommandResult.model_validate(value, strict=True)
    except ValidationError:
        return None
