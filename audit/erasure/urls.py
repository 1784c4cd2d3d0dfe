from django.urls import path

from audit.erasure import retention_views, views

urlpatterns = [
    path("subjects", views.subjects, name="subjects"),
    path("subjects/erasures/<slug:erasure_id>", views.erasure, name="erasure"),
    path("subjects/retention", retention_views.page, name="retention"),
]
