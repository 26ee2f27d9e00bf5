"""What each system's service manager is told. All run as the user, who alone can open the key."""

import getpass
import os
import plistlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol
from xml.sax.saxutils import escape

from boros_mcp.files import user_folder, write_atomically
from boros_mcp.protocol.errors import BorosError

# Time to see an order through and to pull a ladder, before the manager kills the process.
STOP_SECONDS = 60


class Manager(Protocol):
    title: str

    def install(self, name: str, command: Sequence[str]) -> str:
        """Starts it afresh. Gives a sentence on when it runs."""

    def remove(self, name: str) -> None: ...


def manager() -> Manager:
    managers: dict[str, Manager] = {"darwin": Launchd(), "win32": TaskScheduler()}
    return managers.get(sys.platform, Systemd())


def _ask(*command: str | Path, may_fail: bool = False) -> bool:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        failed, cause = done.returncode != 0, done.stderr.strip()
    except OSError as error:
        failed, cause = True, str(error.strerror)
    if failed and not may_fail:
        raise BorosError(
            "SERVICE_UNAVAILABLE",
            f"{command[0]} failed: {cause.rstrip('.')}.",
            hint="Where there is no service manager, keep `boros-mcp run` going in another way.",
        )
    return not failed


class Systemd:
    title = "systemd"

    def install(self, name: str, command: Sequence[str]) -> str:
        _ask("systemctl", "--user", "show-environment")
        unit = f"""\
[Unit]
Description=The rules of {name}
StartLimitIntervalSec=0

[Service]
ExecStart=:{" ".join(map(self._quoted, command))}
Restart=always
RestartSec=5
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"""
        write_atomically(self._path(name), unit.encode())
        _ask("systemctl", "--user", "daemon-reload")
        _ask("systemctl", "--user", "enable", f"{name}.service")
        _ask("systemctl", "--user", "restart", f"{name}.service")
        if _ask("loginctl", "--no-ask-password", "enable-linger", may_fail=True):
            return "It starts with the computer, and goes on after you log out."
        linger = f"sudo loginctl enable-linger {getpass.getuser()}"
        return f"It runs only while you are logged in. To change that, run: {linger}"

    def remove(self, name: str) -> None:
        if self._path(name).exists():
            _ask("systemctl", "--user", "disable", "--now", f"{name}.service")
            self._path(name).unlink()
            _ask("systemctl", "--user", "daemon-reload")

    def _path(self, name: str) -> Path:
        return user_folder("XDG_CONFIG_HOME", ".config") / "systemd" / "user" / f"{name}.service"

    def _quoted(self, word: str) -> str:
        """The colon before the command has already turned off the expansion of variables."""
        special = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
        return f'"{word.translate(str.maketrans(special))}"'


class Launchd:
    title = "launchd"

    def install(self, name: str, command: Sequence[str]) -> str:
        self.remove(name)
        job = {
            "Label": name,
            "ProgramArguments": list(command),
            "KeepAlive": True,
            "ExitTimeOut": STOP_SECONDS,
            # Any other kind of job has its CPU and its timers throttled.
            "ProcessType": "Interactive",
        }
        write_atomically(self._path(name), plistlib.dumps(job))
        # A label that was once disabled stays so, and cannot be loaded.
        _ask("launchctl", "enable", f"{self._domain()}/{name}", may_fail=True)
        _ask("launchctl", "bootstrap", self._domain(), self._path(name))
        return "It runs while you are logged in and the Mac is awake."

    def remove(self, name: str) -> None:
        job = f"{self._domain()}/{name}"
        _ask("launchctl", "bootout", job, may_fail=True)
        # bootout may return while the job is still ending, and until then its label is taken.
        for _ in range(STOP_SECONDS + 5):
            if not _ask("launchctl", "print", job, may_fail=True):
                break
            time.sleep(1)
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"

    def _domain(self) -> str:
        """The login session, which is where the keychain is open."""
        return f"gui/{os.getuid()}"


class TaskScheduler:
    title = "Task Scheduler"

    def install(self, name: str, command: Sequence[str]) -> str:
        self.remove(name)
        user = escape("\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()])))
        # The scheduler restarts only a task that it failed to launch, so a timer starts it every
        # minute, which is ignored while it runs. By default it stops on battery and after 72 h.
        task = f"""\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers>
    <TimeTrigger>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
      <Repetition><Interval>PT1M</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Owner">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Owner">
    <Exec>
      <Command>{escape(command[0])}</Command>
      <Arguments>{escape(subprocess.list2cmdline(command[1:]))}</Arguments>
    </Exec>
  </Actions>
</Task>
"""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "task.xml")).write_text(task, "utf-16")
            _ask("schtasks", "/Create", "/TN", name, "/XML", path, "/F")
        _ask("schtasks", "/Run", "/TN", name)
        return "It runs while you are logged in and the computer is awake."

    def remove(self, name: str) -> None:
        if _ask("schtasks", "/Query", "/TN", name, may_fail=True):
            _ask("schtasks", "/End", "/TN", name, may_fail=True)
            _ask("schtasks", "/Delete", "/TN", name, "/F")
