from django.urls import path

from approvals.attention import views
from approvals.drills import views as drills

urlpatterns = [
    path("attention", views.attention, name="attention"),
    path("attention/draft", views.draft, name="attention-draft"),
    path("attention/people", views.people, name="attention-people"),
    path("attention/drills", drills.announce, name="drills"),
    path("attention/drills/end", drills.end, name="end-drills"),
    path("drills/<str:checkpoint_id>", drills.revealed, name="drill"),
]
