from django.apps import AppConfig

from oversight.engine import registry


class ShopConfig(AppConfig):
    name = "oversight.shop"

    def ready(self) -> None:
        registry.load(["oversight.shop.examples", "oversight.shop.office"])
