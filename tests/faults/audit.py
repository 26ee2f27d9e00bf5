"""Holds the journal, and what callers were told, against the chain."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from boros_mcp.execution.records import Action
from boros_mcp.execution.reports import outcome_of
from tests.faults.witness import Witness


def journal_path(sandbox) -> Path:
    return sandbox.home / f"chain-{sandbox.network.chain_id}/profiles/default/journal.db"


def query(sandbox, statement: str, *values) -> list[tuple]:
    with closing(sqlite3.connect(journal_path(sandbox), isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


def journalled(sandbox, after: int = 0) -> list[Action]:
    rows = query(
        sandbox, "SELECT record FROM action_records WHERE number > ? ORDER BY number", after
    )
    return [Action.model_validate_json(record) for (record,) in rows]


def open_rules(sandbox) -> list[dict]:
    rows = query(sandbox, "SELECT record FROM rules WHERE stage = 'open'")
    return [json.loads(record) for (record,) in rows]


def started_rules(sandbox) -> list[dict]:
    rows = query(sandbox, "SELECT record FROM rules WHERE stage != 'draft'")
    return [json.loads(record) for (record,) in rows]


def check_action(action: Action, witness: Witness) -> None:
    assert action.stage != "open", action
    for index, call in enumerate(action.calls):
        landing = witness.landing_of(action, index)
        if (landing and landing.is_silent) or (action.tx and action.is_fence):
            continue  # A fence or an empty cancel changes nothing, so either word is true.
        assert call.status == ("succeeded" if landing else "failed"), (action, landing)
        if landing and (call.proof or not action.is_fence):  # Its nonce can be a fence's proof.
            assert call.proof.tx_hash == landing.tx_hash, (action, landing)
            legs = [leg for leg in action.legs if leg.call == index]
            recorded = [(abs(leg.filled.size), sum(leg.resting.values())) for leg in legs]
            assert recorded == [(o.filled, o.rested) for o in landing.orders], (action, landing)
            for leg, order in zip(legs, landing.orders, strict=True):
                if leg.closing and order.reversed:
                    assert outcome_of(action).reversed_to, (action, landing)


def check_file(sandbox) -> None:
    assert query(sandbox, "PRAGMA integrity_check") == [("ok",)]
    charges = [json.loads(spend) for (spend,) in query(sandbox, "SELECT spend FROM budget_charges")]
    for (total,) in query(sandbox, "SELECT value FROM journal_facts WHERE name = 'spent'"):
        assert json.loads(total) == [sum(each) for each in zip([0] * 4, *charges, strict=True)]


async def check_everything(sandbox, market_ids=(1,)) -> list[Action]:
    """For a short test, once every action is final."""
    witness = Witness(sandbox, market_ids)
    await witness.catch_up()
    actions = journalled(sandbox)
    for action in actions:
        check_action(action, witness)
    signed = {call.nonce for action in actions for call in action.calls}
    sent = {int(d["message"]["nonce"]) for body in sandbox.relay.submissions for d in body["datas"]}
    assert witness.landings.keys() <= sent <= signed
    check_file(sandbox)
    return actions
