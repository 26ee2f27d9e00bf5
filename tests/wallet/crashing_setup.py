"""Renews the agent, and dies by SIGKILL just after the method that a test names."""

import asyncio
import inspect
import os
import pkgutil
import signal
import sys
from functools import partial

from boros_mcp.agent import key_file
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wiring import App
from tests.support.forked import Forked


def die_after(path: str) -> None:
    class_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(class_path)
    original = getattr(owner, name)

    async def awaiting(*args, **options):
        await original(*args, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    def calling(*args, **options):
        original(*args, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, awaiting if inspect.iscoroutinefunction(original) else calling)


async def _renew(form: dict) -> None:
    async with App(Settings.load()) as app:
        reply = await call_tool(app, "setup_agent", {"force": True})
        await complete_link(reply.envelope["data"]["url"], form)


def _renew_and_die(after: str, form: dict) -> None:
    key_file.SCRYPT_N = 1024
    die_after(f"boros_mcp.{after}")
    asyncio.run(_renew({"revokeOld": "off", "orderNotional": "7000"} | form))
    sys.exit("It was not killed.")


async def crash(env: dict, after: str, **form: str) -> None:
    renew = partial(_renew_and_die, after, form)
    process = await Forked.start({**os.environ, **env}, prepare=renew)
    _, said = await process.communicate()
    assert process.returncode == -signal.SIGKILL, said.decode()
