from django.urls import path

from oversight.deploys import views

urlpatterns = [
    path("deploys", views.deploys, name="deploys"),
    path("deploys/<int:seq>/acknowledge", views.acknowledge, name="acknowledge-deploy"),
]
