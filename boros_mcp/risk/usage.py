"""What the last 24 hours took from the budgets, kept as charges and their running total."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from boros_mcp.protocol.units import DAY
from boros_mcp.risk.commitments import Spend, Usage
from boros_mcp.store.journal import Journal


class Charge(NamedTuple):
    spend: Spend
    resting_order: str | None = None  # "market:order id", so that a cancel can find it.
    size: int = 0


class Budgets:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def usage(self, now: int) -> Usage:
        with self._journal.transaction():
            self._remove("at <= ?", now - DAY)
            return Usage(self._total(), *self._journal.pace(now - 60))

    def charge(self, action_id: str, charges: Iterable[Charge], at: int | None) -> None:
        """Replaces an action's charges. Those with no time are reserved, and never expire."""
        with self._journal.transaction():
            self._remove("action_id = ?", action_id)
            self._add(action_id, at, charges)

    def has_charged(self, action_id: str) -> bool:
        query = "SELECT spend FROM budget_charges WHERE action_id = ?"
        return bool(self._journal.read(json.loads, query, action_id))

    def give_back(self, resting_order: str, unfilled: int) -> None:
        with self._journal.transaction() as db:
            where = "resting_order = ?"
            query = f"SELECT action_id, at, size FROM budget_charges WHERE {where}"
            rows = db.execute(query, (resting_order,)).fetchall()
            spends = self._remove(where, resting_order)
            for (action_id, at, size), spend in zip(rows, spends, strict=False):
                filled = max(0, int(size) - unfilled)
                self._add(action_id, at, [Charge(spend.share(filled, int(size)))])

    def _total(self) -> Spend:
        return Spend(*self._journal.fact("spent") or ())

    def _add(self, action_id: str, at: int | None, charges: Iterable[Charge]) -> None:
        with self._journal.transaction() as db:
            total = self._total()
            for spend, resting_order, size in (charge for charge in charges if any(charge.spend)):
                row = (action_id, at, resting_order, str(size), json.dumps(spend))
                db.execute("INSERT INTO budget_charges VALUES (?, ?, ?, ?, ?)", row)
                total = total.plus(spend)
            self._journal.set_fact("spent", total)

    def _remove(self, condition: str, value: str | int) -> list[Spend]:
        with self._journal.transaction() as db:
            query = f"SELECT spend FROM budget_charges WHERE {condition}"
            if spends := self._journal.read(lambda text: Spend(*json.loads(text)), query, value):
                total = self._total()
                for spend in spends:
                    total = total.plus(spend, -1)
                db.execute(f"DELETE FROM budget_charges WHERE {condition}", (value,))
                self._journal.set_fact("spent", total)
        return spends
