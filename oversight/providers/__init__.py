"""The models that answer decision points, found by name."""

import re

from audit.errors import Invalid
from oversight.providers.base import Model
from oversight.providers.claude import Claude
from oversight.providers.openai import OpenAICompatible
from oversight.providers.prices import price_of


def model_named(name: str) -> Model:
    """Needs no key and makes no request, so a name can be checked at start-up."""
    if not re.fullmatch(r"(claude-|anthropic:|openai:)\S+", name):
        raise Invalid(
            f"Unknown model {name!r}. Give a Claude model, such as claude-sonnet-5-6, "
            "anthropic:NAME for any other name that the Claude API accepts, "
            "or openai:NAME for a model at an OpenAI-compatible endpoint."
        )
    if name.startswith("openai:"):
        name = name.removeprefix("openai:")
        return OpenAICompatible(name, price_of(name))
    name = name.removeprefix("anthropic:")
    return Claude(name, price_of(name))


def models_named(names: str) -> list[Model]:
    """The first, and after commas those to fall back on while it is down."""
    return [model_named(name.strip()) for name in names.split(",")]
