from django.urls import path

from oversight.runs import search, views

urlpatterns = [
    path("runs", views.runs, name="runs"),
    path("runs/search", search.submit, name="search-runs"),
    path("runs/<str:run_id>", views.run, name="run"),
    path("runs/<str:run_id>/stop", views.stop, name="stop-run"),
    path("runs/<str:run_id>/retry", views.retry, name="retry-run"),
    path("runs/<str:run_id>/events/<int:seq>", views.event, name="run-event"),
]
