"""Single sign-on as the environment sets it. The settings import this, so it uses no model."""

from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError, field_validator

from audit.errors import explain

PREFIX = "OVERSIGHT_OIDC_"


class Grant(BaseModel):
    """What membership of one of the provider's groups gives."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    roles: list[Literal["reviewer", "compliance", "admin"]] = []
    groups: list[Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]] = []


class Provider(BaseModel):
    model_config = ConfigDict(
        extra="forbid", defer_build=True, alias_generator=lambda name: PREFIX + name.upper()
    )
    issuer: str
    client_id: str
    client_secret: str = Field(repr=False)
    groups: Json[dict[str, Grant]]
    groups_claim: str = "groups"
    scope: str = "openid profile email"

    @field_validator("issuer")
    @classmethod
    def _is_encrypted(cls, issuer: str) -> str:
        url = urlsplit(issuer)
        local = url.scheme == "http" and url.hostname in ("127.0.0.1", "localhost")
        if url.scheme != "https" and not local:
            raise ValueError("must be an https address")
        return issuer


def from_environment(environment: Mapping[str, str]) -> Provider | None:
    given = {name: text for name, text in environment.items() if name.startswith(PREFIX) and text}
    try:
        return Provider.model_validate(given) if given else None
    except ValidationError as error:
        raise ImproperlyConfigured(explain(error)) from None
