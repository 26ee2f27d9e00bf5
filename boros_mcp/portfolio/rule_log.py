"""The journal's table of rules. Each write joins the caller's transaction, if there is one."""

from collections.abc import Collection

from boros_mcp.files import may_exist
from boros_mcp.portfolio.rule import STOP, Rule, Status
from boros_mcp.store.journal import Journal


class RuleLog:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._parsed: dict[str, dict[str, Rule]] = {}  # By stage, and then by id.

    def save(self, rule: Rule) -> Rule | None:
        """None, and no change, if another process has changed the rule since it was read."""
        saved = rule.changed(revision=rule.revision + 1)
        stage = "draft" if rule.status == "draft" else "closed" if rule.is_closed else "open"
        row = (stage, saved.revision, saved.model_dump_json(), rule.id)
        with self.journal.transaction() as db:
            if not rule.revision:
                db.execute("INSERT INTO rules VALUES (NULL, ?, ?, ?, ?, ?)", (*row, rule.owner))
                return saved
            update = "UPDATE rules SET stage = ?, revision = ?, record = ? WHERE id = ?"
            changed = db.execute(f"{update} AND revision = ?", (*row, rule.revision)).rowcount
        return saved if changed else None

    def discard(self, draft: Rule) -> None:
        with self.journal.transaction() as db:
            db.execute("DELETE FROM rules WHERE id = ? AND stage = 'draft'", (draft.id,))

    def get(self, owner: str, rule_id: str, stage: str | None = None) -> Rule | None:
        found = self._select(owner, "id = ? AND stage = coalesce(?, stage)", rule_id, stage)
        return next(iter(found), None)

    def drafts(self, owner: str) -> list[Rule]:
        return self._at_stage(owner, "draft")

    def open(self, owner: str) -> list[Rule]:
        """All that the runner has to look at."""
        return self._at_stage(owner, "open")

    def _at_stage(self, owner: str, stage: str) -> list[Rule]:
        """The oldest first. Only changed ones are parsed."""
        if not may_exist(self.journal.path):
            return []
        query = "SELECT id, revision FROM rules WHERE owner = ? AND stage = ? ORDER BY number"
        with self.journal.database.reading() as db:
            revisions = db.execute(query, (owner, stage)).fetchall()
        parsed = self._parsed.get(stage, {})
        found = (
            known
            if (known := parsed.get(id_)) and known.revision == revision
            else self.get(owner, id_, stage)  # Another process may have moved it on meanwhile.
            for id_, revision in revisions
        )
        self._parsed[stage] = {rule.id: rule for rule in found if rule}
        return list(self._parsed[stage].values())

    def open_of_kind(self, owner: str, kind: str, *, or_closed: bool = False) -> list[Rule]:
        """The newest first. No other rule is parsed."""
        stages = "('open', 'closed')" if or_closed else "('open')"
        condition = f"stage IN {stages} AND json_extract(record, '$.kind') = ? ORDER BY number DESC"
        return self._select(owner, condition, kind)

    def paused(self, owner: str) -> list[Rule]:
        return self._select(owner, "stage = 'open' AND json_extract(record, '$.status') = 'paused'")

    def closed(self, owner: str, limit: int) -> list[Rule]:
        """The newest first."""
        return self._select(owner, "stage = 'closed' ORDER BY number DESC LIMIT ?", limit)

    def end(self, owner: str, status: Status, ids: Collection[str] | None = None) -> list[Rule]:
        """Without ids, every rule, and every preview of one. Gives those that were live."""
        if not may_exist(self.journal.path):
            return []
        with self.journal.transaction(durable=True):
            for draft in self.drafts(owner):
                if ids is None or draft.id in ids:
                    self.discard(draft)
            live = [r for r in self.open(owner) if r.is_live and (ids is None or r.id in ids)]
            if ids is None and status == "cancelled":  # Stop orders stay, whoever holds them.
                live = [rule for rule in live if rule.kind != STOP]
            for rule in live:
                self.save(rule.with_status(status))
        return live

    def _select(self, owner: str, condition: str, *values: str | int | None) -> list[Rule]:
        if not may_exist(self.journal.path):
            return []
        query = f"SELECT record FROM rules WHERE owner = ? AND {condition}"
        return self.journal.read(Rule.model_validate_json, query, owner, *values)
