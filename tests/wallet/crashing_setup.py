"""Renews the agent, and dies by SIGKILL just after the method that a test names."""

import asyncio
import os
import signal
import sys
from functools import partial
from types import SimpleNamespace

from boros_mcp.agent import key_file
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wiring import App
from tests.faults.children import set_trap
from tests.support.forked import Forked


async def _renew(form: dict) -> None:
    async with App(Settings.load()) as app:
        reply = await call_tool(app, "setup_agent", {"force": True})
        await complete_link(reply.envelope["data"]["url"], form)


def _renew_and_die(after: str, form: dict) -> None:
    key_file.SCRYPT_N = 1024
    set_trap("it", after, SimpleNamespace(value=b"it %d" % signal.SIGKILL))
    asyncio.run(_renew({"revokeOld": "off", "orderNotional": "7000"} | form))
    sys.exit("It was not killed.")


async def crash(env: dict, after: str, **form: str) -> None:
    renew = partial(_renew_and_die, after, form)
    process = await Forked.start({**os.environ, **env}, prepare=renew)
    _, said = await process.communicate()
    assert process.returncode == -signal.SIGKILL, said.decode()
