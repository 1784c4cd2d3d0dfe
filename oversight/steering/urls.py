from django.urls import path

from oversight.steering import control_views, flow_views

urlpatterns = [
    path("flows", flow_views.flows, name="flows"),
    path("flows/<str:name>", flow_views.flow, name="flow"),
    path("controls", control_views.controls, name="controls"),
    path("controls/banners", control_views.banners, name="banners"),
    path("controls/halt", control_views.halt, name="halt"),
    path("controls/halts/<str:scope>/lift", control_views.lift_halt, name="lift-halt"),
    path("controls/freeze", control_views.freeze, name="freeze"),
    path("controls/freezes/<str:freeze_id>/lift", control_views.lift_freeze, name="lift-freeze"),
]
