"""What the shop's page needs to know of a flow in order to start it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from oversight import Flow

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class Example(NamedTuple):
    """The flow takes `customer_id` and `message`, and returns its reply as text."""

    flow: Flow[..., str]
    label: "StrOrPromise"
    message: str  # One to try. `{order}` stands for the customer's first order.
    more_input: Callable[[], dict[str, Any]] = dict
