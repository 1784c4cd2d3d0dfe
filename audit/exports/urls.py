from django.urls import path

from audit.exports import views

urlpatterns = [
    path("exports", views.exports, name="exports"),
    path("exports/<int:job_id>", views.export, name="export"),
    path("exports/<int:job_id>/file", views.download, name="download"),
]
