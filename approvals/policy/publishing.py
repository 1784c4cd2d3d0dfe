"""From draft to policy. A change that may loosen needs a second admin where there is one."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from approvals import control
from approvals.models import Draft, User
from approvals.policy import checks, drafts, versions
from approvals.policy.loosening import may_loosen
from approvals.policy.parse import Fault, parse
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Stale
from audit.reasons import checked_reason


def admins() -> QuerySet[User]:
    return User.objects.filter(is_admin=True, is_active=True)


def second_admins(author: str) -> QuerySet[User]:
    return admins().exclude(pseudonym=author)


def proposals() -> QuerySet[Draft]:
    return Draft.objects.exclude(proposed=None).order_by("proposed")


def proposal(by: Actor, draft_id: str) -> Draft:
    by.require(Role.ADMIN)
    draft = proposals().filter(id=draft_id).first()
    if draft is None:
        raise Stale(_("This change is no longer waiting. It was published, declined or withdrawn."))
    versions.require_editable(draft.layer)
    return draft


def require_publishable(text: str, layer: str) -> None:
    parse(text, layer)
    for finding in checks.findings(text, layer):
        if finding.severity == "error":
            raise Fault(finding.line, finding.message)


def submit(by: Actor, layer: str, seen: str, reason: str) -> int | None:
    """Publishes the draft and returns the new version, or proposes it and returns None."""
    reason = _reason(reason)
    # The slow part comes before the lock that holds up every call. `seen` ties the two together.
    draft = drafts.of(by, layer)
    _require_current(draft, seen)
    require_publishable(draft.text, layer)
    with translation.override(None):  # The reasons go into the log.
        loosens = may_loosen(parse(draft.base, layer), parse(draft.text, layer))
    with control.changing() as state, drafts.held(by, layer) as draft:
        _require_current(draft, seen)
        if not (loosens and second_admins(by.id).exists()):
            draft.delete()
            return versions.put(state, by.id, layer, draft.text, reason)
        if not draft.proposed:
            draft.proposed, draft.reason = timezone.now(), reason
            draft.declined_by = draft.declined_because = ""
            draft.save()
            drafts.note(by, draft, "policy.proposed", text=draft.text, reason=reason, why=loosens)
    return None


def approve(by: Actor, draft_id: str, seen: str, reason: str = "") -> int:
    reason = _reason(reason) if reason.strip() else ""
    draft = _to_decide(by, draft_id, seen)
    require_publishable(draft.text, draft.layer)
    with control.changing() as state:
        log.lock(versions.STREAM)
        draft = _to_decide(by, draft_id, seen)
        if drafts.behind(draft):
            raise Stale(
                _("The layer has changed since this was proposed. It must be proposed again.")
            )
        if not admins().filter(pseudonym=draft.author).exists():
            raise Forbidden(
                _("Whoever proposed this is no longer an admin. It can only be declined.")
            )
        drafts.note(by, draft, "policy.approved", reason=reason)
        draft.delete()
        return versions.put(
            state, draft.author, draft.layer, draft.text, draft.reason, approved_by=by.id
        )


def decline(by: Actor, draft_id: str, seen: str, reason: str) -> None:
    """The draft goes back to its author, with the reason."""
    reason = _reason(reason)
    with transaction.atomic():
        log.lock(versions.STREAM)
        draft = _to_decide(by, draft_id, seen)
        draft.proposed, draft.declined_by, draft.declined_because = None, by.id, reason
        draft.save()
        drafts.note(by, draft, "policy.declined", reason=reason)


def _to_decide(by: Actor, draft_id: str, seen: str) -> Draft:
    draft = proposal(by, draft_id)
    if draft.author == by.id:
        raise Forbidden(_("Another admin must decide on your own change."))
    if seen != drafts.fingerprint(draft):
        raise Stale(_("The change or the layer is no longer as you saw it. Look again."))
    return draft


def _require_current(draft: Draft, seen: str) -> None:
    if not drafts.saved(draft):
        raise Stale(_("There is nothing to publish: your draft has been published or discarded."))
    drafts.require_seen(draft, seen)
    if drafts.behind(draft):
        raise Stale(_("The layer has changed under your draft. Bring the draft up to date first."))


def _reason(reason: str) -> str:
    """A draft's row keeps it, and PostgreSQL stores no NUL."""
    return checked_reason("" if "\0" in reason else reason)
