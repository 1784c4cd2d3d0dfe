from django.urls import path

from oversight.evals import views

urlpatterns = [
    path("evals", views.overview, name="evals"),
    path("evals/flows/<flow>", views.cases, name="eval-cases"),
    path("evals/cases/<run_id>", views.case, name="eval-case"),
    path("evals/cases/<run_id>/make", views.make_case, name="make-case"),
    path("evals/jobs/<int:job_id>", views.job, name="eval-job"),
    path("evals/<result_id>", views.result, name="eval"),
    path("evals/<result_id>/comparison", views.comparison, name="eval-comparison"),
]
