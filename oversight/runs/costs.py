"""What runs have spent on models. A price that is not known must not read as nothing."""

from collections.abc import Sequence

from django.db.models import Q
from django.utils.translation import gettext as _

from approvals.models import Run
from audit.models import Entry
from audit.templatetags.ui import cost

_NO_PRICE = r'"tokens":\{[^}]*\},"cost":null'


def costs_of(runs: Sequence[Run]) -> dict[str, str]:
    """In words, by the run's id, in one query."""
    replies = Entry.objects.with_bodies().filter(
        stream__in=[run.stream for run in runs], type__in=("model.answered", "model.error")
    )
    # An entry names a cost only if it is known and above zero. The body tells the two apart.
    unpriced = replies.exclude(line__contains='"cost":').filter(
        Q(body__regex=_NO_PRICE) | Q(body__isnull=True, type="model.answered")
    )
    streams = set(unpriced.values_list("stream", flat=True).distinct())
    return {
        run.id: _at_least(run.cost) if run.stream in streams else cost(run.cost) for run in runs
    }


def _at_least(known: int) -> str:
    return _("at least %(known)s") % {"known": cost(known)} if known else cost(None)
