"""Every kind of action that commit 6ce1679 journalled is shown as that commit showed it.

Each line of actions.jsonl has a record of that commit, with its calls' bytes left out, and its
answer to get_action. Together they cover partial batches, late fills and a reversed close.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from boros_mcp.store.migrations import v1_create
from tests.faults.audit import journal_path

LINES = Path(__file__).with_name("actions.jsonl").read_text(encoding="utf-8").splitlines()
SAMPLES = [json.loads(line) for line in LINES]
INSERTS = {
    "actions": "INSERT INTO actions VALUES (NULL, ?, 0, 'closed', 0, NULL, NULL, NULL, ?)",
    "stop_actions": "INSERT INTO stop_actions VALUES (NULL, ?, NULL, NULL, NULL, ?)",
}


def without_spread_flag(fields):
    """That commit knew no spread markets."""
    return {name: value for name, value in fields.items() if name != "isSpreadMarket"}


async def test_get_action_shows_what_it_showed(connect, sandbox):
    profile = journal_path(sandbox).parent.with_name("old")
    profile.mkdir(mode=0o700)
    with closing(sqlite3.connect(profile / "journal.db")) as db, db:
        v1_create.migrate(db)
        db.execute("PRAGMA user_version=1")
        for number, sample in enumerate(SAMPLES):
            # Some are one action at two moments.
            sample["record"]["id"] = sample["shown"]["actionId"] = (
                f"{sample['record']['id'][:2]}{number}"
            )
            db.execute(
                INSERTS[sample["table"]], (sample["record"]["id"], json.dumps(sample["record"]))
            )
    client = await connect(BOROS_PROFILE="old")

    for sample in SAMPLES:
        reply = await client.envelope("get_action", {"actionId": sample["record"]["id"]})
        shown = reply["data"] | ({} if reply["ok"] else {"error": reply["error"]})

        assert shown.pop("heldBy", "boros") == "boros"  # That commit had no runner to hold a stop.
        assert json.loads(json.dumps(shown), object_hook=without_spread_flag) == sample["shown"]
