from django.urls import path

from oversight.candidates import views

urlpatterns = [
    path("candidates", views.candidates, name="candidates"),
    path("candidates/shadow", views.start_shadow, name="start-shadow"),
    path("candidates/canary", views.start_canary, name="start-canary"),
    path("candidates/promote", views.promote, name="promote-candidate"),
    path("candidates/retire", views.retire, name="retire-candidate"),
    path("candidates/<str:trial_id>", views.trial, name="candidate-trial"),
    path("candidates/<str:trial_id>/stop", views.stop, name="stop-trial"),
    path("candidates/<str:trial_id>/runs/<str:run_id>", views.comparison, name="comparison"),
]
