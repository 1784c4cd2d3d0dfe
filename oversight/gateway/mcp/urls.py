from django.urls import path

from oversight.gateway.mcp import views

urlpatterns = [
    path("mcp-tools", views.tools, name="mcp-tools"),
    path("mcp-tools/<int:seq>", views.definition, name="mcp-definition"),
    path("mcp-tools/<int:seq>/confirm", views.confirm, name="confirm-definition"),
]
