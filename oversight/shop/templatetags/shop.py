from django import template

from oversight.shop.money import euros

register = template.Library()
register.filter(euros)
