from django.urls import path

from oversight.files import views

urlpatterns = [
    path("files/<str:digest>", views.file, name="file"),
    path("files/<str:digest>/pages/<int:number>", views.picture, name="file-page"),
    path("files/<str:digest>/download", views.download, name="download-file"),
]
