from django.urls import path

from approvals.notifications import views

urlpatterns = [
    path("notifications", views.choices, name="notifications"),
    path("outbox", views.outbox, name="outbox"),
]
