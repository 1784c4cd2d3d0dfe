from django.urls import path

from oversight.monitoring import views

urlpatterns = [
    path("monitoring", views.monitoring, name="monitoring"),
    path("monitoring/guidance/<slug:proposal_id>", views.guidance, name="monitoring-guidance"),
    path("monitoring/dismiss/<slug:proposal_id>", views.dismiss, name="monitoring-dismiss"),
    path("monitoring/rules/<slug:proposal_id>/draft", views.draft, name="monitoring-draft"),
]
