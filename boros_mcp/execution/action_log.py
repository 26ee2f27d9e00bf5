"""The journal's previews and actions. Each query has an index, so none slows as they grow."""

from collections.abc import Iterator

from boros_mcp.execution.records import Action, Preview, RouteName, Stage
from boros_mcp.store.journal import Journal

_KEEP_PREVIEWS_SECONDS = 3600
_FINAL_AT_EACH_END = 20
_SEARCHED_FOR_AN_ORDER = 5000
_WAYS = ("ASC", "DESC")
_NUMBER_OF_ID = "(SELECT number FROM action_records WHERE id = ?)"


class ActionLog:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def add_preview(self, preview: Preview) -> None:
        with self.journal.transaction() as db:
            oldest = preview.at - _KEEP_PREVIEWS_SECONDS
            db.execute("DELETE FROM preview_records WHERE at < ?", (oldest,))
            row = (preview.id, preview.at, preview.model_dump_json())
            db.execute("INSERT INTO preview_records VALUES (?, ?, ?)", row)

    def preview(self, preview_id: str) -> Preview | None:
        query = "SELECT record FROM preview_records WHERE id = ?"
        return next(iter(self.journal.read(Preview.model_validate_json, query, preview_id)), None)

    def save(self, action: Action) -> None:
        with self.journal.transaction() as db:
            db.execute(
                "INSERT INTO action_records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET stage = excluded.stage, "
                "preview_id = excluded.preview_id, record = excluded.record",
                (
                    action.id,
                    action.at,
                    action.stage,
                    action.orders,
                    action.request.fingerprint,
                    action.request.client_order_id,
                    action.preview_id,
                    action.model_dump_json(),
                    action.request.route,
                    action.stop.order_ids[0] if action.stop and action.stop.places else None,
                ),
            )

    def action(self, action_id: str) -> Action | None:
        return self._latest("id = ?", action_id)

    def of_preview(self, preview_id: str) -> Action | None:
        return self._latest("preview_id = ?", preview_id)

    def with_client_order_id(self, client_order_id: str) -> Action | None:
        return self._latest("client_order_id = ?", client_order_id)

    def with_fingerprint(self, fingerprint: str) -> Iterator[Action]:
        """The newest first, each read only when it is wanted."""
        action = self._latest("fingerprint = ?", fingerprint)
        while action:
            yield action
            action = self._latest(
                f"fingerprint = ? AND number < {_NUMBER_OF_ID}", fingerprint, action.id
            )

    def with_other_fingerprints(self, prefix: str, among: int) -> list[Action]:
        """Those of the latest actions whose fingerprint lacks the prefix, the newest first."""
        latest = "number > (SELECT max(number) FROM action_records) - ?"
        condition = f"{latest} AND fingerprint NOT LIKE ? ORDER BY number DESC"
        return self._select(condition, among, f"{prefix}%")

    def latest_number(self) -> int:
        with self.journal.database.reading() as db:
            query = "SELECT coalesce(max(number), 0) FROM action_records"
            return int(db.execute(query).fetchone()[0])

    def of_rule(self, rule_id: str, after: int) -> Action | None:
        """The latest one since the action of that number."""
        found = self._select("number > ? AND instr(record, ?) ORDER BY number DESC", after, rule_id)
        return next((action for action in found if action.request.rule == rule_id), None)

    def transactions_of_rule(self, rule_id: str) -> set[str]:
        own = (a for a in self._select("instr(record, ?)", rule_id) if a.request.rule == rule_id)
        return {call.proof.tx_hash.lower() for a in own for call in a.calls if call.proof}

    def placing(self, stop_order_id: str) -> Action | None:
        return self._latest("stop_order_id = ?", stop_order_id)

    def resting(self, market_id: int, order_id: str) -> Action | None:
        """The one that left this order on the book, if it is among the latest."""
        latest = "number > (SELECT max(number) FROM action_records) - ?"
        condition = f"{latest} AND instr(record, ?) ORDER BY number DESC LIMIT 5"
        for action in self._select(condition, _SEARCHED_FOR_AN_ORDER, f'"{order_id}":'):
            landed = (leg for leg in action.legs if action.calls[leg.call].proof)
            if any(x.market_id == market_id and order_id in map(str, x.resting) for x in landed):
                return action
        return None

    def placings(self, limit: int) -> list[Action]:
        """The latest actions that placed a stop order, the newest first."""
        condition = "route = 'stops' AND stop_order_id IS NOT NULL ORDER BY number DESC LIMIT ?"
        return self._select(condition, limit)

    def closes_after(self, number: int) -> tuple[int, list[Action]]:
        """The latest action's number, and those since `number` that may hold a close."""
        latest = self.latest_number()
        closing = """record LIKE '%"closing":true%' OR record LIKE '%"closing": true%'"""
        condition = f"number > ? AND number <= ? AND ({closing}) ORDER BY number"
        return latest, self._select(condition, number, latest)

    def in_stage(self, stage: Stage, route: RouteName = "relay") -> list[Action]:
        """The oldest first. Of the final ones, which can pile up, only some at either end.

        The oldest are the ones to close, and the newest the ones that could still be undone.
        """
        staged = (
            "SELECT number FROM action_records "
            "WHERE stage != 'closed' AND stage = ?1 AND +route = ?2 ORDER BY number"
        )
        if stage == "final":
            ends = (f"SELECT * FROM ({staged} {way} LIMIT {_FINAL_AT_EACH_END})" for way in _WAYS)
            staged = " UNION ".join(ends)
        return self._select(f"number IN ({staged}) ORDER BY number", stage, route)

    def in_doubt(self, route: RouteName = "relay") -> list[Action]:
        return [action for action in self.in_stage("open", route) if action.is_in_doubt]

    def last_landed(self, agent: str) -> int:
        """The highest nonce that is proved to have been used."""
        return self.journal.fact(f"landed:{agent}") or 0

    def note_landed(self, agent: str, nonce: int) -> None:
        self.journal.set_fact(f"landed:{agent}", nonce)

    def since(self, action: Action) -> list[Action]:
        return self._select(f"number > {_NUMBER_OF_ID}", action.id)

    def recent(self, limit: int) -> list[Action]:
        return self._select("true ORDER BY at DESC, number DESC LIMIT ?", limit)

    def _latest(self, condition: str, *values: str) -> Action | None:
        return next(iter(self._select(f"{condition} ORDER BY number DESC LIMIT 1", *values)), None)

    def _select(self, condition: str, *values: str | int) -> list[Action]:
        query = f"SELECT record FROM action_records WHERE {condition}"
        return self.journal.read(Action.model_validate_json, query, *values)
