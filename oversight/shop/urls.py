from django.urls import path

from oversight.shop import views

urlpatterns = [
    path("shop", views.shop, name="shop"),
    path("shop/<slug:customer_id>/live", views.live, name="shop-live"),
    path("shop/<slug:customer_id>/messages", views.send, name="shop-send"),
]
