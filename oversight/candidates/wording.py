from django.utils.translation import gettext_lazy, pgettext_lazy

from oversight.candidates.recording import ARGUMENTS, CALLS, RESULT, ROUTE, SAME, UNFINISHED

OUTCOMES = {
    SAME: pgettext_lazy("comparison", "Same"),
    ROUTE: pgettext_lazy("comparison", "Other route"),
    CALLS: pgettext_lazy("comparison", "Other calls"),
    ARGUMENTS: pgettext_lazy("comparison", "Other arguments"),
    RESULT: pgettext_lazy("comparison", "Other result"),
    UNFINISHED: pgettext_lazy("comparison", "Unfinished"),
}
HARMS = {
    "rejections": gettext_lazy("Runs with a rejection"),
    "denials": gettext_lazy("Runs with a denial"),
    "failures": gettext_lazy("Runs with a failure"),
    "blocks": gettext_lazy("Runs that were blocked"),
}
