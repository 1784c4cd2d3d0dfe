from django.urls import path

from audit.incidents import views

urlpatterns = [
    path("incidents", views.incidents, name="incidents"),
    path("incidents/new", views.new, name="new-incident"),
    path("incidents/<slug:incident_id>", views.incident, name="incident"),
    path("incidents/<slug:incident_id>/dossier", views.dossier, name="incident-dossier"),
    path("incidents/<slug:incident_id>/<slug:name>", views.change, name="change-incident"),
]
