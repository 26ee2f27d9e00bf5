"""`boros-mcp` in a process that is forked from one that has loaded it, which saves over a second.

Such a process cannot show a missing import, so BOROS_TEST_FRESH=1 starts a new interpreter for
each command instead. `.ci/run` does both.
"""

import asyncio
import multiprocessing
import os
import socket
import sys
from contextlib import suppress
from functools import partialmethod
from multiprocessing import forkserver
from pathlib import Path
from signal import SIGKILL, SIGTERM
from unittest.mock import patch

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload([__name__, f"{__package__}.preloaded"])


def _become_command(env: dict, arguments, streams, log: Path | None, prepare) -> None:
    from boros_mcp.cli.main import main

    os.environ.clear()
    os.environ.update(env)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    for number in range(len(streams), 3):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    # The inherited objects were made for other files.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = ["boros-mcp", *arguments]
    if prepare:
        prepare()
    main()


def _start_their_parent() -> None:
    # With a test's BOROS_HOME, it would pass for one of that test's processes.
    with patch.dict(os.environ, BOROS_HOME="", PYTHONPATH=str(Path(__file__).parents[2])):
        forkserver.ensure_running()


class Forked:
    """What the tests use of an `asyncio.subprocess.Process`."""

    def __init__(self, process, stdin, stdout=None, stderr=None):
        self.pid, self.returncode = process.pid, None
        self.stdin = stdin[1]
        self.stdout, self.stderr = stdout and stdout[0], stderr and stderr[0]
        self._streams = stdin, stdout, stderr
        self._ended = asyncio.Event()
        asyncio.get_running_loop().add_reader(process.sentinel, self._on_end, process)

    @classmethod
    async def start(cls, env: dict, arguments=(), pipes=3, log=None, prepare=None):
        """The streams after the first `pipes` go to `log`. The child first calls `prepare()`."""
        _start_their_parent()
        ours, theirs = zip(*(socket.socketpair() for _ in range(pipes)), strict=True)
        given = (env, arguments, theirs, log, prepare)
        process = forks.Process(target=_become_command, args=given, daemon=True)
        process.start()
        for end in theirs:
            end.close()
        return cls(process, *[await asyncio.open_connection(sock=end, limit=2**24) for end in ours])

    def _on_end(self, process) -> None:
        asyncio.get_running_loop().remove_reader(process.sentinel)
        process.join()
        self.returncode = process.exitcode
        self.stdin.close()
        self._ended.set()

    async def wait(self) -> int:
        await self._ended.wait()
        return self.returncode

    async def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]:
        if input is not None:
            self.stdin.write(input)
            self.stdin.close()
        stdout, stderr = await asyncio.gather(self.stdout.read(), self.stderr.read())
        await self.wait()
        return stdout, stderr

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    terminate = partialmethod(send_signal, SIGTERM)
    kill = partialmethod(send_signal, SIGKILL)
