from django.conf import settings
from django.urls import include, path

from oversight.operating import views as operating
from oversight.site import views

urlpatterns = [
    path("", views.home, name="home"),
    path("healthz", operating.alive),
    path("healthz/work", operating.working),
    path("metrics", operating.metrics),
    path("", include("approvals.accounts.urls")),
    path("", include("approvals.inbox.urls")),
    path("", include("approvals.teams.urls")),
    path("", include("approvals.notifications.urls")),
    path("", include("approvals.attention.urls")),
    path("", include("approvals.editor.urls")),
    path("", include("approvals.trials.urls")),
    path("", include("oversight.monitoring.urls")),
    path("", include("oversight.runs.urls")),
    path("", include("oversight.evals.urls")),
    path("", include("oversight.files.urls")),
    path("", include("oversight.steering.urls")),
    path("", include("oversight.candidates.urls")),
    path("", include("oversight.register.urls")),
    path("", include("oversight.undo.urls")),
    path("", include("oversight.deploys.urls")),
    path("", include("oversight.gateway.mcp.urls")),
    path("", include("audit.pages.urls")),
    path("", include("audit.reports.urls")),
    path("", include("audit.witness.urls")),
    path("", include("audit.exports.urls")),
    path("", include("audit.erasure.urls")),
    path("", include("audit.incidents.urls")),
    path("", include("audit.explanations.urls")),
    path("api/v1/", include("oversight.api.urls")),
]
if settings.SHOP:
    urlpatterns.append(path("", include("oversight.shop.urls")))

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
