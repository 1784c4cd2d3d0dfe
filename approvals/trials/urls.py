from django.urls import path

from approvals.trials import views

urlpatterns = [
    path("trials/tester", views.tester, name="tester"),
    path("trials/replay/<str:draft_id>", views.replaying, name="replay"),
]
