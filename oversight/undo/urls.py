from django.urls import path

from oversight.undo import views

urlpatterns = [path("runs/<str:run_id>/undo", views.undo, name="undo-run")]
