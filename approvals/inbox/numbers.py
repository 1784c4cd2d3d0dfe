"""Numbers as a person types them. One that could be read in two ways is refused."""

import re
from decimal import Decimal

from django.utils.formats import get_format
from django.utils.translation import gettext as _

from audit.errors import Invalid

MAX_LENGTH = 40
_AMBIGUOUS = re.compile(r"(-?[1-9][0-9]{0,2})[.,]([0-9]{3})")


def read(typed: str) -> Decimal:
    """In the active language. A decimal point is understood in any, since previews use it."""
    text = typed.strip().replace("\N{MINUS SIGN}", "-").removeprefix("+")
    mark, group = get_format("DECIMAL_SEPARATOR"), get_format("THOUSAND_SEPARATOR")
    if len(text) > MAX_LENGTH:
        raise Invalid(_("A number may have at most %(limit)s characters.") % {"limit": MAX_LENGTH})
    if parts := _AMBIGUOUS.fullmatch(text):
        readings = {"whole": parts[1] + parts[2], "fraction": f"{parts[1]}{mark}{parts[2]}0"}
        raise Invalid(
            _("%(typed)s could be read in two ways. Write %(whole)s or %(fraction)s.")
            % {"typed": text, **readings}
        )
    if re.fullmatch(rf"-?[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+([{mark}][0-9]+)?", text):
        text = text.replace(group, "")
    elif not re.fullmatch(rf"-?([0-9]+|[0-9]*[.{mark}][0-9]+)", text):
        raise Invalid(_("Write a number, such as %(example)s.") % {"example": f"1250{mark}50"})
    return Decimal(text.replace(mark, "."))


def written(number: Decimal | float | str) -> str:
    """With all its digits and no grouping."""
    return format(Decimal(str(number)), "f").replace(".", get_format("DECIMAL_SEPARATOR"))
