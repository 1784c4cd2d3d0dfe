"""A file's page, its pictures and its download."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_GET

from audit.access import Actor, Role, role_required
from audit.errors import Invalid, NotFound
from audit.stored_files.references import PDF, SIGNATURES, Content
from oversight.files import access, opening

MAX_PAGES = 100
PEOPLE = (Role.REVIEWER, Role.COMPLIANCE, Role.ADMIN)


@role_required(*PEOPLE)
@require_GET
def file(request: HttpRequest, actor: Actor, digest: str) -> HttpResponse:
    content = access.read_as(actor, digest)
    count = _pages_in(content)
    pages = range(1, min(count, MAX_PAGES) + 1)
    shown = {"file": content.reference, "count": count, "pages": pages, "most": MAX_PAGES}
    return render(request, "oversight/files/file.html", shown)


@role_required(*PEOPLE)
@require_GET
def picture(request: HttpRequest, actor: Actor, digest: str, number: int) -> HttpResponse:
    try:
        drawn = _draw(access.read_as(actor, digest), number)
    except opening.Unreadable:
        raise Invalid(_("This page is missing, damaged or too large to draw.")) from None
    # Long enough for a page that refreshes itself, and no copy outlasts an erasure by much.
    headers = {"Cache-Control": "private, max-age=60"}
    return HttpResponse(drawn, content_type="image/jpeg", headers=headers)


@role_required(*PEOPLE)
@require_GET
def download(request: HttpRequest, actor: Actor, digest: str) -> HttpResponse:
    return access.download(access.read_as(actor, digest))


def _draw(content: Content, number: int) -> bytes:
    media_type = content.reference["media_type"]
    if media_type == PDF and 1 <= number <= MAX_PAGES:
        return opening.page_of(content.data, number)
    if media_type in SIGNATURES and number == 1:
        return opening.redrawn(content.data)
    raise NotFound(_("The file has no such page."))


def _pages_in(content: Content) -> int:
    if content.reference["media_type"] != PDF:
        return int(content.reference["media_type"] in SIGNATURES)
    try:
        return opening.pages_in(content.data)
    except opening.Unreadable:
        return 0
