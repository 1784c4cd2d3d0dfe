from django.urls import path

from oversight.register import views

urlpatterns = [
    path("register", views.overview, name="register"),
    path("register/flows/<str:name>", views.flow, name="register-flow"),
    path("register/flows/<str:name>/new", views.add, name="new-requirement"),
    path("register/flows/<str:name>/autonomy", views.autonomy, name="autonomy"),
    path("register/<int:number>", views.requirement, name="requirement"),
    path("register/<int:number>/edit", views.edit, name="edit-requirement"),
    path("register/<int:number>/accept", views.accept, name="accept-control"),
]
