from django.urls import path

from audit.explanations import views

urlpatterns = [
    path("runs/<slug:run_id>/explanations", views.explain, name="explain-run"),
    path("runs/<slug:run_id>/explanations/<int:number>", views.explanation, name="explanation"),
    path(
        "runs/<slug:run_id>/explanations/<int:number>.pdf", views.document, name="explanation-pdf"
    ),
]
