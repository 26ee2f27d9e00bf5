"""Renews the agent, and dies by SIGKILL just after the method that the argument names."""

import asyncio
import inspect
import os
import pkgutil
import signal
import sys

from boros_mcp.agent import key_file
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wiring import App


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


async def main() -> None:
    key_file.SCRYPT_N = 1024
    die_after(sys.argv[1])
    async with App(Settings.load()) as app:
        reply = await call_tool(app, "setup_agent", {"force": True})
        form = {"revokeOld": "off", "orderNotional": "7000"} | dict(
            a.split("=") for a in sys.argv[2:]
        )
        await complete_link(reply.envelope["data"]["url"], form)


if __name__ == "__main__":
    asyncio.run(main())
