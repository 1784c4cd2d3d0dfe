"""The page on which a person writes as a customer and watches the shop change."""

from hashlib import sha256
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from approvals.visibility import inbox_for, runs_for
from approvals.words import new_id
from audit.access import PEOPLE, Actor, role_required
from audit.errors import NotFound
from oversight.shop import conversations
from oversight.shop.models import Customer, Invoice, Refund, balance


@require_safe
@role_required(*PEOPLE)
def shop(request: HttpRequest, actor: Actor) -> HttpResponse:
    customers = Customer.objects.all()
    if not customers:
        return render(request, "shop/shop.html")
    customer = _customer(request.GET.get("customer") or customers[0].id)
    context = {
        "customers": customers,
        "customer": customer,
        "examples": _examples(customer),
        "handlers": _handlers(customer),
        "submission": new_id(),
        "max_message": conversations.MAX_MESSAGE,
    }
    return render(request, "shop/shop.html", context | _live(actor, customer))


@require_safe
@role_required(*PEOPLE)
def live(request: HttpRequest, actor: Actor, customer_id: str) -> HttpResponse:
    context = _live(actor, _customer(customer_id))
    if request.GET.get("seen") == context["version"]:
        # Nothing is swapped, so focus and selected text stay where they are.
        return HttpResponse(status=204)
    return render(request, "shop/live.html", context)


@require_POST
@role_required(*PEOPLE)
def send(request: HttpRequest, actor: Actor, customer_id: str) -> HttpResponse:
    customer = _customer(customer_id)
    # A form sends each line break as two characters.
    message = request.POST.get("message", "").replace("\r\n", "\n")
    flow = request.POST.get("flow", conversations.SUPPORT.flow.name)
    conversations.send(actor, customer, message, request.POST.get("submission") or new_id(), flow)
    if request.headers.get("HX-Request"):
        return render(request, "shop/submission.html", {"submission": new_id()})
    return redirect(reverse("shop", query={"customer": customer.id}))


def _customer(customer_id: str) -> Customer:
    if customer := Customer.objects.filter(id=customer_id).first():
        return customer
    raise NotFound(_("The shop has no such customer."))


def _live(actor: Actor, customer: Customer) -> dict[str, Any]:
    exchanges = conversations.conversation(customer)
    ids = [exchange.run.id for exchange in exchanges]
    context = {
        "customer": customer,
        "exchanges": exchanges,
        "visible_runs": set(runs_for(actor).filter(id__in=ids).values_list("id", flat=True)),
        "to_review": list(inbox_for(actor).filter(run__in=ids)),
        "orders": customer.orders.prefetch_related("refunds"),
        "refunds": Refund.objects.filter(order__customer=customer),
        "invoices": Invoice.objects.filter(order__customer=customer),
        "balance": balance(),
    }
    state = render_to_string("shop/state.html", context)
    return {"customer": customer, "state": state, "version": sha256(state.encode()).hexdigest()}


def _handlers(customer: Customer) -> list[tuple[str, str, str]]:
    """Each flow's name, label and a message to try."""
    order = customer.orders.values_list("id", flat=True).first() or "A-1001"
    return [
        (name, str(each.label), each.message.replace("{order}", order))
        for name, each in conversations.HANDLERS.items()
    ]


def _examples(customer: Customer) -> dict[str, str]:
    """Messages by the label of their button."""
    orders = customer.orders.values_list("id", flat=True)
    examples = {
        _("Turn off mails"): "Please turn off marketing mails.",
        _("Close the account"): "Please close my account.",
    }
    if not orders:
        return examples
    return {
        _("Ask about an order"): f"Where is my order {orders.last()}?",
        _("Full refund"): f"Order {orders.first()} arrived broken. Please refund all of it.",
        _("Partial refund"): f"Order {orders.first()} is scratched. Could you refund €12.50?",
        **examples,
    }
