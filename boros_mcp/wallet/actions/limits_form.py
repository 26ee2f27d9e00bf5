"""The owner's limits as a page shows them and takes them in."""

import re

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, amount_text, to_raw, usd_text
from boros_mcp.risk.limits import LIMITS, Limit, Limits
from boros_mcp.wallet.screen import Field, Fieldset
from boros_mcp.wallet.task import Form

_BUDGETS = 5  # The first limits, which every owner should look at.
_UNITS = {"usd": "$", "rate": "%"}


def _scale(limit: Limit) -> int:
    return 100 if limit.unit == "rate" else 1


def figure_text(limit: Limit, figure: int) -> str:
    return usd_text(figure) if limit.unit == "usd" else limit.text(figure)


def fieldsets(limits: Limits) -> list[Fieldset]:
    fields = [
        Field(
            limit.wire_name,
            limit.label,
            amount_text(limits.figures[name] * _scale(limit)),
            unit=_UNITS.get(limit.unit, ""),
        )
        for name, limit in LIMITS.items()
    ]
    note = "Anything beyond them needs your signature. At 0, every trade does."
    return [
        Fieldset("Limits", fields[:_BUDGETS], note),
        Fieldset("More limits", fields[_BUDGETS:], prices(limits), folded=True),
    ]


def prices(limits: Limits) -> str:
    each = ", ".join(f"{usd_text(p.usd)} for 1 {p.symbol}" for p in limits.prices.values())
    return f"Dollars are counted at today's prices, which then stay fixed: {each}."


def invalid(label: str, wanted: str) -> BorosError:
    return BorosError(
        "INVALID_PARAMS", f"“{label}” needs {wanted}.", hint="Correct it, then try again."
    )


def number(form: Form, name: str, label: str) -> int:
    """A browser sends a number field in this one form, whatever its language."""
    if not re.fullmatch(r"\d{0,14}\.?\d{1,16}", text := form.get(name, "").strip(), re.ASCII):
        raise invalid(label, "a plain number, 0 or more")
    return to_raw(text)


def read(limits: Limits, form: Form) -> Limits:
    """A field that the form lacks keeps its figure."""
    figures = {
        name: number(form, limit.wire_name, limit.label) // _scale(limit)
        for name, limit in LIMITS.items()
        if limit.wire_name in form
    }
    if not 0 < figures.get("amm_min_output", WAD) <= WAD:
        raise invalid(LIMITS["amm_min_output"].label, "a share above 0% and at most 100%")
    return limits.changed(figures)
