"""The journal goes from format to format whole, whatever else is running or is killed."""

import json
import multiprocessing
import os
import sqlite3
import tarfile
from contextlib import closing

import pytest

from boros_mcp.store.database import Database, Format, NewerDatabase
from boros_mcp.store.journal import Journal
from boros_mcp.store.migrations import MIGRATIONS, v2_rename_tables
from boros_mcp.store.migrations.rewriting import rewrite
from tests.released.test_profile import ARCHIVE

FIRST = ["CREATE TABLE things (record TEXT)", """INSERT INTO things VALUES ('{"runs": 0}')"""]
_processes = multiprocessing.get_context("spawn")


def count_run(db):
    rewrite(db, "things", lambda record: {"runs": record["runs"] + 1})


def die(db):
    db.execute("PRAGMA cache_size=1")  # So that the half-done work reaches the disk.
    db.execute("CREATE TABLE padding AS SELECT zeroblob(1000000)")
    os._exit(9)


def database(path, *later):
    return closing(Database(path, Format([FIRST, *later], "NORMAL", "set aside")))


def things(path, *later):
    with database(path, *later) as opened, opened.reading() as db:
        return [json.loads(record) for (record,) in db.execute("SELECT * FROM things")]


def ask(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        (member,) = (each for each in archive if each.name.endswith("journal.db"))
        (tmp_path / "journal.db").write_bytes(archive.extractfile(member).read())
    return tmp_path / "journal.db"


def test_the_released_journal_is_migrated_after_a_private_backup(released):
    actions = ask(released, "SELECT * FROM actions")
    ((old_id,),) = ask(released, "SELECT value FROM facts WHERE name = 'id'")

    journal = Journal(released)
    with closing(journal.database):
        assert journal.fact("id") == json.loads(old_id)

    backup = released.with_name("journal.db.v1-backup")
    assert ask(released, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert {(row[1],) for row in actions} <= set(ask(released, "SELECT id FROM action_records"))
    assert ask(backup, "SELECT * FROM actions") == actions
    assert ask(backup, "PRAGMA user_version") == [(1,)]
    assert backup.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("table", v2_rename_tables.NAMES)
def test_a_process_of_the_first_format_can_neither_read_nor_write(released, table):
    """It sets the journal aside on a DatabaseError that means damage, and on no other."""
    with closing(sqlite3.connect(released, isolation_level=None)) as old:
        old.execute(f"SELECT * FROM {table}").fetchall()
        journal = Journal(released)
        with closing(journal.database):
            journal.fact("id")

        for statement in (f"SELECT * FROM {table}", f"DELETE FROM {table}"):
            with pytest.raises(sqlite3.OperationalError, match="no such table"):
                old.execute(statement)


def test_an_open_connection_stops_once_a_later_release_has_migrated(tmp_path):
    with database(tmp_path / "a.db") as old:
        with old.reading():
            things(tmp_path / "a.db", count_run)
        with pytest.raises(NewerDatabase), old.transaction() as db:
            db.execute("DELETE FROM things")

    assert things(tmp_path / "a.db", count_run) == [{"runs": 1}]


def test_a_kill_half_way_leaves_the_old_format(tmp_path):
    things(path := tmp_path / "a.db")
    child = _processes.Process(target=things, args=(path, count_run, die))
    child.start()
    child.join()

    assert child.exitcode == 9
    assert things(path) == [{"runs": 0}]
    assert things(path, count_run) == [{"runs": 1}]


def race(barrier, paths):
    for path in paths:
        barrier.wait(60)
        things(path, count_run)


def test_processes_that_start_at_once_migrate_once(tmp_path):
    paths, barrier = [tmp_path / f"{n}.db" for n in range(10)], _processes.Barrier(3)
    for path in paths[::2]:  # The others do not exist yet.
        things(path)
    children = [_processes.Process(target=race, args=(barrier, paths)) for _ in range(2)]
    for child in children:
        child.start()
    race(barrier, paths)
    for child in children:
        child.join()

    assert [child.exitcode for child in children] == [0, 0]
    assert [things(path, count_run) for path in paths] == [[{"runs": 1}]] * len(paths)


def test_one_bad_record_does_not_hold_up_a_migration(tmp_path):
    things(path := tmp_path / "a.db")
    ask(path, "INSERT INTO things VALUES ('{}')")

    assert things(path, count_run) == [{"runs": 1}, {}]
