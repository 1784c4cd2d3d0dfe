from django.urls import path

from audit.reports import record_views, views

urlpatterns = [
    path("report", views.report, name="report"),
    path("report/counting", views.counting, name="report-counting"),
    path("report/events", views.events, name="report-events"),
    path("report/pdf", views.export, name="report-pdf"),
    path("report/record", record_views.page, name="report-record"),
]
