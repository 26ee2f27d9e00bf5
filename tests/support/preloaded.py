"""Loads what each child process would, once, in the process that they are forked from."""

import gc
import importlib

from pydantic import BaseModel, SecretStr

from boros_mcp.agent.key import load_eth_account
from boros_mcp.events.channels import open_channels
from boros_mcp.tools.framework.catalog import catalog

_LIBRARIES = ("jwt", "keyring", "pytest", "rich.table", "socketio", "web3")
_OWN = (
    *("cli.main", "cli.tool_run", "sandbox.persistent", "server.http.run", "server.stdio"),
    "tools.framework.dispatch",
)

gc.disable()
load_eth_account()
for name in (
    *_LIBRARIES,
    *(f"boros_mcp.{module}" for module in _OWN),
    *(tool.source for tool in catalog().values()),
):
    importlib.import_module(name)
open_channels(SecretStr("json://127.0.0.1"))


def _build(model: type[BaseModel]) -> None:
    """The product leaves each model's validator until its first use."""
    for kind in model.__subclasses__():
        if kind.__module__.startswith("boros_mcp"):
            kind.model_rebuild(raise_errors=False)
        _build(kind)


_build(BaseModel)
gc.freeze()
gc.enable()
