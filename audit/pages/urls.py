from django.urls import path

from audit.pages import views

urlpatterns = [
    path("log", views.events, name="log"),
    path("log/<path:stream>/<int:seq>", views.event, name="event"),
]
