from django.urls import path

from audit.witness import views

urlpatterns = [path("proof", views.proof, name="proof")]
