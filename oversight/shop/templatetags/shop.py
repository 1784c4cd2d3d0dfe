"""For the shop's page. Its flows and previews write English, whoever reads them."""

from datetime import date
from decimal import Decimal

from django import template
from django.utils.translation import pgettext

from audit import language

register = template.Library()


@register.filter
def euros(amount: Decimal) -> str:
    return pgettext("euros", "€%(amount)s") % {"amount": language.number(amount, 2)}


@register.filter
def day(when: date) -> str:
    return language.written(when, "j M Y")
