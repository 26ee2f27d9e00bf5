"""`boros-mcp service`, against stand-ins for the managers' own commands."""

import json
import os
import plistlib
import shlex
import stat
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from boros_mcp.cli.service.managers import Launchd, TaskScheduler

# Like systemd, it starts the unit's command with none of the shell's variables.
SYSTEMCTL = """
import os, shlex, subprocess, sys
if "restart" in sys.argv:
    unit = open(os.path.expanduser(f"~/.config/systemd/user/{sys.argv[-1]}")).read()
    line = unit.partition("ExecStart=:")[2].splitlines()[0].replace("%%", "%")
    kept = {k: v for k, v in os.environ.items() if k.startswith(("HOME", "PYTHON"))}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(shlex.split(line), env=kept, **quiet)
"""
LAUNCHCTL = """
import os, sys
if sys.argv[1] == "enable":
    os.remove({disabled!r})
sys.exit(sys.argv[1] == "print" or os.path.exists({disabled!r}))
"""
AWKWARD = ["/opt/my 100% <tools>/boros-mcp", "service", "start", "/home/a & b/boros.json"]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    (folder := tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def stand_in(name, script=""):
        (folder / name).write_text(f"#!{sys.executable}\n{script}")
        (folder / name).chmod(0o755)

    stand_in("loginctl")
    return stand_in


async def test_the_service_runs_with_the_shells_variables_until_removed(cli, sandbox, stand_in):
    stand_in("systemctl", SYSTEMCTL)
    variables = Path(sandbox.env["BOROS_HOME"], "services/boros.json")
    refused = await cli("service", "install")
    assert refused.code == 7 and "--keep-password" in refused.stderr and not variables.exists()

    try:
        installed = await cli("service", "install", "--keep-password", BOROS_HTTP_TOKEN="token")

        assert installed.code == 0 and "running, and can trade" in installed.stdout
        assert stat.S_IMODE(variables.stat().st_mode) == 0o600
        assert "BOROS_HTTP_TOKEN" not in json.loads(variables.read_text())
        unit = Path.home() / ".config/systemd/user/boros.service"
        assert sandbox.env["BOROS_KEY_PASSWORD"] not in unit.read_text()
        assert (await cli("service", "status", "--json")).json["data"]["notifies"] is False
    finally:
        removed = await cli("service", "remove")

    assert "Removed" in removed.stdout and not unit.exists() and not variables.exists()
    assert not list(Path(sandbox.env["BOROS_HOME"]).rglob("runners/???-*.lock"))
    assert (await cli("service", "status")).code == 1


async def test_with_no_manager_nothing_is_left_behind(cli, sandbox, stand_in):
    stand_in("systemctl", "import sys; sys.exit('Failed to connect to bus')")

    run = await cli("service", "install", "--keep-password")

    assert run.code == 1 and "connect to bus" in run.stderr and "boros-mcp run" in run.stderr
    assert not list(Path(sandbox.env["BOROS_HOME"]).glob("services/*.json"))


def test_launchd_is_given_the_command_whole(stand_in):
    stand_in("launchctl", "import sys; sys.exit(sys.argv[1] != 'bootstrap')")

    Launchd().install("boros", AWKWARD)

    job = plistlib.loads((path := Path.home() / "Library/LaunchAgents/boros.plist").read_bytes())
    assert job["ProgramArguments"] == AWKWARD and job["KeepAlive"] is True
    Launchd().remove("boros")
    assert not path.exists()


def test_launchd_loads_a_label_that_was_once_disabled(stand_in, tmp_path):
    (disabled := tmp_path / "disabled").touch()
    stand_in("launchctl", LAUNCHCTL.format(disabled=str(disabled)))

    Launchd().install("boros", AWKWARD)

    assert not disabled.exists()


async def test_what_the_manager_would_not_start_is_not_left_for_the_next_login(cli, stand_in):
    stand_in("systemctl", "import sys; sys.exit('restart' in sys.argv)")

    run = await cli("service", "install", "--keep-password")

    assert run.code == 1 and "SERVICE_UNAVAILABLE" in run.stderr
    assert not list(Path.home().glob(".config/systemd/user/*"))


async def test_a_crash_is_in_the_services_own_log(cli, tmp_path):
    (variables := tmp_path / "boros.json").write_text("{")

    run = await cli("service", "start", str(variables))

    assert run.code == 1 and "JSONDecodeError" in variables.with_suffix(".log").read_text()


def test_the_task_scheduler_is_given_the_command_whole(stand_in, tmp_path):
    copy = f"shutil.copy(sys.argv[5], {str(tmp_path / 'task.xml')!r})"
    stand_in("schtasks", f"import shutil, sys\nif '/XML' in sys.argv: {copy}")

    TaskScheduler().install("boros", AWKWARD)

    task = ElementTree.parse(tmp_path / "task.xml")
    arguments = shlex.split(task.findtext(".//{*}Arguments"))
    assert [task.findtext(".//{*}Command"), *arguments] == AWKWARD
