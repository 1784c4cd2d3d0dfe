from django.urls import path

from approvals.inbox import views

urlpatterns = [
    path("inbox", views.inbox, name="inbox"),
    path("checkpoints/<str:checkpoint_id>", views.review, name="review"),
]
