"""What Apple's manual pages ask of a program. The system's side is a stand-in."""

import fcntl
import os
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from boros_mcp.agent import keychain
from boros_mcp.files import write_atomically
from boros_mcp.sandbox.anvil import anvil_binary
from boros_mcp.store.journal import Journal

F_FULLFSYNC = 51


def test_a_saved_file_is_flushed_from_the_drives_cache(tmp_path, monkeypatch):
    path, asked = tmp_path / "agent.key", []
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        mac.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        mac.setattr(fcntl, "fcntl", lambda _, command: asked.append((command, path.read_bytes())))

        write_atomically(path, b"key")

    assert asked == [(F_FULLFSYNC, b"key")]


def test_so_is_the_journal(tmp_path):
    journal = Journal(tmp_path / "journal.db")
    with journal.transaction(durable=True) as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)
    journal.database.close()


def test_a_server_that_the_dock_started_finds_anvil(tmp_path, monkeypatch):
    (anvil := Path.home() / ".foundry/bin/anvil").parent.mkdir(parents=True)
    anvil.touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")

        found = anvil_binary()

    shared = shutil.which("anvil", path=os.pathsep.join(["/opt/homebrew/bin", "/usr/local/bin"]))
    assert found == Path(shared or anvil)


async def test_one_keychain_prompt_is_open_at_a_time_and_a_late_answer_counts(monkeypatch):
    allowed, prompts = threading.Event(), []

    def get_password(_service, entry):
        prompts.append(entry)
        return "5ec2e7" if allowed.wait(60) else None

    monkeypatch.setattr(keychain, "_backend", lambda: SimpleNamespace(get_password=get_password))
    with monkeypatch.context() as away:
        away.setattr(keychain, "_PROMPT_SECONDS", 0.01)
        assert [await keychain.read("entry") for _ in range(3)] == [None] * 3

    allowed.set()

    assert await keychain.read("entry") == b"\x5e\xc2\xe7" and prompts == ["entry"]
    assert await keychain.read("entry") and prompts == ["entry"] * 2
