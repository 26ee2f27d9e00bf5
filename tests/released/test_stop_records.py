"""Stop orders of the first journal format, in states that the archive itself does not hold."""

import json
import sqlite3
import tarfile
from contextlib import closing

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.stops.plans import step_of
from boros_mcp.store.journal import Journal
from tests.released.test_profile import ARCHIVE, STOP


def test_an_unknown_stop_is_followed_up_and_its_preview_keeps_its_route(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, [m for m in archive if "journal.db" in m.name], filter="tar")
    (path,) = tmp_path.rglob("journal.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        ((text,),) = db.execute("SELECT record FROM stop_actions")
        old = json.loads(text) | {"status": "unknown", "result": {}}
        db.execute("UPDATE stop_actions SET record = ?", (json.dumps(old),))
        preview = {"id": "sp_1", "at": old["at"], "request": old["request"], "lines": []}
        db.execute("INSERT INTO previews VALUES ('sp_1', ?, ?)", (old["at"], json.dumps(preview)))
        ((trades,),) = db.execute("SELECT count(*) FROM actions")
    log = ActionLog(Journal(path))

    with closing(log.journal.database):
        (unknown,) = log.in_doubt("stops")
        request = log.preview("sp_1").request

        assert unknown == log.placing(STOP["orderId"]) and unknown.stop.bodies == old["bodies"]
        assert unknown not in log.in_doubt() and log.journal.pace(0)[1] == trades
        assert (request.route, request.way_out, step_of(request).market_id) == ("stops", True, 1)
