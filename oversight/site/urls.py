from django.urls import include, path

from oversight.site import views

urlpatterns = [
    path("", views.home, name="home"),
    path("healthz", views.health, name="health"),
    path("", include("approvals.accounts.urls")),
    path("", include("audit.pages.urls")),
]

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
