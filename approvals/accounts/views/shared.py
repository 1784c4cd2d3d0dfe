from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django.forms import Form
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from approvals.models import User
from audit.errors import Refused


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def me(request: HttpRequest) -> User:
    return cast(User, request.user)


def page(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    """Several of these pages show a secret, so no cache may keep any."""
    response = render(request, f"approvals/accounts/{template}.html", context)
    add_never_cache_headers(response)
    return response


@contextmanager
def refusals_in(form: Form, field: str | None = None) -> Iterator[None]:
    """Shows a refusal in the form, which keeps what was typed."""
    try:
        yield
    except Refused as refusal:
        form.add_error(field, str(refusal))
