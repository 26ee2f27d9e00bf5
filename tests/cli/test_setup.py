import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import json5
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.cli.clients import json_text, launch
from boros_mcp.cli.clients.known import CLIENTS
from boros_mcp.protocol.network import ARBITRUM_ONE
from tests.support.guard import NOWHERE

# Each client's file on Linux and the key of its servers, as its own documentation gives them.
PLACES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "hermes": (".hermes/config.yaml", "mcp_servers"),
    "openclaw": (".openclaw/openclaw.json", "mcp.servers"),
}

JSONC = """// my servers
{
\t"theme": "dark // not a comment", /* keep } this */
\t"mcpServers": {
\t\t// the first one
\t\t"files": {"command": "npx", "args": ["-y", "é",],}, // trailing
\t},
}
"""
JSON5 = """{
  // unquoted, as OpenClaw's own examples are
  gateway: { port: 0x10, token: 'it\\'s' },
  mcp: { servers: { files: { command: 'npx' } } },
}
"""
TOML = """# my settings
model = "o3"  # the usual one

[mcp_servers.files]
# the first one
command = "npx"

# about profiles
[profiles.fast]
model = "mini"
"""
YAML = """# my settings
model: {name: big, stream: yes}
mcp_servers:
    # the first one
    files:
        command: "npx"   # pinned
        args:
        - -y

# about memory
memory: ~
"""
SAMPLES = {"cursor": JSONC, "openclaw": JSON5, "codex": TOML, "hermes": YAML}
FORMS = {
    "as typed": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "mark and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


def save(home, client, content):
    path = home / PLACES[client][0]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def servers(home, client):
    name, key = PLACES[client]
    parse = {".toml": tomllib.loads, ".yaml": yaml.safe_load}.get(Path(name).suffix, json5.loads)
    found = parse((home / name).read_text("utf-8-sig"))
    for part in key.split("."):
        found = (found or {}).get(part)
    return found or {}


def command_line(entry):
    command = entry["command"]
    return command if isinstance(command, list) else [command, *entry.get("args", [])]


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_an_entry_once_and_loses_it_on_disconnect(invoke, home, client):
    assert invoke("setup", client, "--read-only").exit_code == 0
    line = command_line(servers(home, client)["boros"])
    written = (home / PLACES[client][0]).read_bytes()

    again = invoke("setup", client, "--read-only")

    assert Path(line[0]).is_absolute() and line[-1] == "--read-only"
    assert "Nothing was changed" in again.stdout
    assert (home / PLACES[client][0]).read_bytes() == written
    assert "stays approved" in invoke("disconnect", client).stdout
    assert servers(home, client) == {}
    assert invoke("setup", client).exit_code == 0


def test_the_registered_command_starts_from_any_folder(invoke, tmp_path):
    entry = json.loads(invoke("setup", "json").stdout)["mcpServers"]["boros"]
    (tmp_path / "boros_mcp.py").write_text("raise SystemExit('shadowed')")

    started = subprocess.run([*command_line(entry), "--version"], cwd=tmp_path, capture_output=True)

    assert started.stdout.startswith(b"boros-mcp ")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("client", SAMPLES)
def test_a_file_keeps_every_byte_of_the_users(invoke, home, client, form):
    original = FORMS[form](SAMPLES[client])
    path = save(home, client, original)

    assert invoke("setup", client).exit_code == 0

    written = path.read_bytes()
    remaining = iter(written)
    assert all(byte in remaining for byte in original)
    assert set(servers(home, client)) == {"files", "boros"}
    assert written.count(b"\r\n") == (written.count(b"\n") if "CRLF" in form else 0)
    assert path.with_name(f"{path.name}.boros-mcp.bak").read_bytes() == original
    invoke("disconnect", client)
    assert path.read_bytes().split() == original.split()


@pytest.mark.parametrize(
    ("client", "text"),
    [
        *((client, text) for client in ("cursor", "codex", "hermes") for text in ("", " \n\n")),
        ("cursor", "// nothing yet"),
        ("cursor", '{"mcpServers":null}'),
        ("cursor", '{"a":1 // why\n}'),
        ("cursor", '{"mcpServers":{"old":{}},"mcpServers":{}}'),
        ("codex", "# nothing yet"),
        ("codex", 'mcp_servers = { files = { command = "npx" } }'),
        ("codex", 'mcp_servers.files.command = "npx"\nmodel = "o3"'),
        ("codex", '[mcp_servers.a]\ncommand = "a"\n[x]\n[mcp_servers.b]\ncommand = "b"'),
        ("hermes", "# nothing yet"),
        ("hermes", "mcp_servers:\nmodel: big"),
        ("hermes", "mcp_servers: {}  # none yet"),
        ("hermes", "mcp_servers: {files: {command: npx}}"),
        ("hermes", "---\nprompt: |\n  one\n  two\n"),
        ("hermes", "a: &shared {b: 1}\nc: *shared\nd: 2\n"),
    ],
)
def test_unusual_layouts_are_merged_into(invoke, home, client, text):
    save(home, client, text)

    assert invoke("setup", client).exit_code == 0
    assert "boros" in servers(home, client)
    assert invoke("disconnect", client).exit_code == 0
    assert "boros" not in servers(home, client)


@pytest.mark.parametrize(
    ("client", "content", "cause"),
    [
        ("cursor", '{\n"a": 1\n"secret-value": 2}', "line 3"),
        ("cursor", "[]", "does not hold named settings"),
        ("cursor", '{"mcpServers": []}', '"mcpServers" does not hold'),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        ("cursor", "[" * 100_000, "does not parse"),
        ("codex", "a = 1\nb secret-value", "line 2"),
        ("hermes", "a: 1\n\tb: secret-value", "line 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_used_is_left_alone(invoke, home, client, content, cause):
    path = save(home, client, content)
    original = path.read_bytes()

    result = invoke("setup", client)

    assert result.exit_code == 1
    assert cause in result.stderr
    assert path.read_bytes() == original
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_file_is_left_alone(invoke, home):
    path = save(home, "cursor", "{}")
    path.chmod(0o444)

    assert "read-only" in invoke("setup", "cursor").stderr
    assert path.read_text() == "{}"


def test_a_symlink_and_its_targets_mode_survive(invoke, home):
    target = home / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o640)
    (home / ".cursor").mkdir()
    (link := home / ".cursor/mcp.json").symlink_to(target)

    invoke("setup", "cursor")

    assert link.is_symlink() and "boros" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", '{"mcpServers": {"boros": {"command": "x", /* mine */ "env": {"A": "b"}}}}'),
        ("codex", '[mcp_servers.boros]\ncommand = "x"\n[mcp_servers.boros.env]\nA = "b" # mine'),
        ("hermes", "mcp_servers:\n  boros:\n    command: x\n    env:\n      A: b # mine"),
    ],
)
def test_setup_again_keeps_what_the_user_added(invoke, home, monkeypatch, client, text):
    path = save(home, client, text)
    monkeypatch.setenv("BOROS_HOME", str(home / "elsewhere"))

    invoke("setup", client, "--toolset", "core")

    entry = servers(home, client)["boros"]
    assert entry["env"] == {"A": "b", "BOROS_HOME": str(home / "elsewhere")}
    assert entry["args"][-2:] == ["--toolset", "core"]
    assert "mine" in path.read_text()


def test_paper_live_and_profiles_never_replace_each_other(invoke, home):
    invoke("setup", "cursor")
    invoke("--sandbox", "setup", "cursor")
    invoke("setup", "cursor", "--profile", "desk", "--modules", "market,account")
    invoke("setup", "cursor", "--profile", "desk", "--sandbox")

    found = servers(home, "cursor")
    assert list(found) == ["boros", "boros-sandbox", "boros-desk", "boros-sandbox-desk"]
    assert found["boros-sandbox"]["args"][-1] == "--sandbox"
    assert found["boros-desk"]["args"][-4:] == ["--profile", "desk", "--modules", "account,market"]
    assert invoke("setup", "cursor", "--profile", "sandbox").exit_code == 2
    invoke("disconnect", "cursor", "--sandbox")
    assert list(servers(home, "cursor")) == ["boros", "boros-desk", "boros-sandbox-desk"]


def test_no_secret_is_written_or_shown(invoke, home, monkeypatch):
    monkeypatch.setenv("ARBITRUM_RPC", f"{NOWHERE}/v2/planted")
    monkeypatch.setenv("BOROS_KEY_PASSWORD", "planted")

    result = invoke("setup", "codex")

    assert "planted" not in result.output + (home / PLACES["codex"][0]).read_text()
    assert "ARBITRUM_RPC" in result.stderr


def test_setup_says_when_paper_trading_would_not_be_what_it_seems(invoke, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "Install Node.js" in invoke("setup", "cursor", "--sandbox").stderr

    local = ARBITRUM_ONE.model_copy(update={"chain_id": 31337})
    monkeypatch.setenv("BOROS_DEPLOYMENT", local.model_dump_json())
    assert "real funds" in invoke("setup", "cursor").stderr


def test_a_dry_run_shows_the_change_and_makes_none(invoke, home):
    path = save(home, "codex", TOML)

    shown = invoke("setup", "codex", "--dry-run").stdout

    assert "+[mcp_servers.boros]" in shown and "npx" not in shown
    assert list(path.parent.iterdir()) == [path] and path.read_text() == TOML


def install_program(name, script):
    program = Path(os.environ["PATH"]) / name
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return program


def test_the_file_is_edited_alike_whether_or_not_the_client_is_installed(invoke, home):
    invoke("setup", "claude-code")
    without = (home / ".claude.json").read_bytes()
    (home / ".claude.json").unlink()
    install_program("claude", 'echo run > "$HOME/calls"')

    assert invoke("setup", "claude-code").exit_code == 0

    assert (home / ".claude.json").read_bytes() == without
    assert not (home / "calls").exists()


def test_a_copy_in_a_cache_registers_what_would_install_it_again(invoke, home, monkeypatch):
    (home / "CACHEDIR.TAG").touch()
    monkeypatch.setattr(sys, "prefix", str(home / "archive-v0/abc"))
    monkeypatch.delenv("UV", raising=False)
    assert "pipx install" in invoke("setup", "json").stderr
    uv = install_program("uv", "")

    entry = json.loads(invoke("setup", "json").stdout)["mcpServers"]["boros"]

    assert command_line(entry)[:4] == [str(uv), "tool", "run", "--from"]
    assert entry["args"][3].startswith(launch.PROGRAM)


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("darwin", "Library/Application Support"),
        ("win32", "AppData/Roaming"),
        ("win32", "AppData/Local/Packages/Claude_abc/LocalCache/Roaming"),
    ],
)
def test_claude_desktops_file_is_found_on_each_system(home, monkeypatch, platform, folder):
    (home / folder).mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = CLIENTS["claude-desktop"].file()

    assert found == home / folder / "Claude/claude_desktop_config.json"


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('{}[],:"/*\\ \na'),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('ab"/}'), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(st.text('ab"/}'), values, max_size=4), values, st.sampled_from([None, 2]))
def test_a_json_edit_changes_only_its_own_key(document, value, indent):
    edited = json_text.put(json.dumps(document, indent=indent), ["servers", "boros"], value)

    assert json.loads(edited) == document | {"servers": {"boros": value}}
    for key in document:
        edited = json_text.drop(edited, [key])
    assert json.loads(edited) == {"servers": {"boros": value}}
