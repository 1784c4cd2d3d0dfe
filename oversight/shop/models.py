"""The shop's own tables: the world that its tools touch."""

from decimal import Decimal

from django.conf import settings
from django.db import models
from django.db.models import Q, Sum


class Customer(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    name = models.CharField(max_length=100)
    email = models.EmailField()
    marketing = models.BooleanField(default=True)
    # Only the id outlives a deleted account, so that the books still add up.
    deleted = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]


class Order(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    customer = models.ForeignKey(Customer, models.PROTECT, related_name="orders")
    item = models.CharField(max_length=100)
    total = models.DecimalField(max_digits=10, decimal_places=2)
    delivery = models.CharField(max_length=20)

    class Meta:
        ordering = ["id"]

    @property
    def refunded(self) -> Decimal:
        return sum((refund.amount for refund in self.refunds.all()), Decimal("0.00"))

    @property
    def refundable(self) -> Decimal:
        return self.total - self.refunded


class Invoice(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    order = models.ForeignKey(Order, models.PROTECT, related_name="invoices")
    amount = models.DecimalField(max_digits=10, decimal_places=2)
    issued = models.DateField()

    class Meta:
        ordering = ["id"]


class Refund(models.Model):
    key = models.CharField(max_length=64, unique=True)  # The call's idempotency key.
    order = models.ForeignKey(Order, models.PROTECT, related_name="refunds")
    amount = models.DecimalField(max_digits=10, decimal_places=2)
    paid = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.CheckConstraint(name="refund_pays", condition=Q(amount__gt=0))]


class SupplierPayment(models.Model):
    key = models.CharField(max_length=64, unique=True)  # The call's idempotency key.
    supplier = models.TextField()
    number = models.TextField()
    iban = models.TextField()
    amount = models.DecimalField(max_digits=10, decimal_places=2)


class DemoAccount(models.Model):
    """A user that `demo` created. It touches no other."""

    name = models.CharField(primary_key=True, max_length=20)  # The name that it asked for.
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")


def balance() -> Decimal:
    """What customers have paid, less what was paid back."""
    sold: Decimal = Order.objects.aggregate(sum=Sum("total", default=0))["sum"]
    refunded: Decimal = Refund.objects.aggregate(sum=Sum("amount", default=0))["sum"]
    return sold - refunded
