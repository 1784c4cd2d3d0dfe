from django.urls import path

from approvals.teams import views

urlpatterns = [
    path("checkpoints/<str:checkpoint_id>/team", views.panel, name="team-panel"),
    path("absences", views.own_absences, name="absences"),
    path("absences/<str:absence_id>/end", views.end_absence, name="end-absence"),
    path("teams", views.teams, name="teams"),
]
