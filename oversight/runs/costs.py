"""What runs have spent on models. A price that is not known must not read as nothing."""

from collections.abc import Collection, Sequence

from django.db.models import Exists, Q
from django.utils.translation import gettext as _

from approvals.models import Run
from approvals.words import STAND_IN
from audit.models import Entry
from audit.reports.scope import has, in_same_run
from audit.templatetags.ui import cost

_NO_PRICE = r'"tokens":\{[^}]*\},"cost":null'


def costs_of(runs: Sequence[Run]) -> dict[str, str]:
    """In words, by the run's id, in one query."""
    streams = unpriced([run.stream for run in runs])
    return {run.id: at_least(run.cost) if run.stream in streams else cost(run.cost) for run in runs}


def unpriced(streams: Collection[str]) -> set[str]:
    """Those in which a model replied at a price that is not known."""
    own = Entry.objects.with_bodies().filter(stream__in=streams)
    replies = own.sifted("model.answered", "model.error")
    # An entry names a cost only if it is known and above zero. The body tells the two apart.
    paid = in_same_run("model.intent").exclude(line__contains=f'"model":"{STAND_IN}:')
    erased = Q(Exists(paid), type="model.answered", body__isnull=True)
    found = replies.exclude(has("cost")).filter(Q(body__regex=_NO_PRICE) | erased)
    return set(found.values_list("stream", flat=True))


def at_least(known: int) -> str:
    return _("at least %(known)s") % {"known": cost(known)} if known else cost(None)
