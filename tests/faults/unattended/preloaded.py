"""Loads what each server of the run would, once, in the process that they are forked from."""

import gc
import importlib

from pydantic import SecretStr

from boros_mcp.events.channels import open_channels
from boros_mcp.tools.framework.catalog import catalog

for name in ("jwt", "socketio", *(tool.source for tool in catalog().values())):
    importlib.import_module(name)
open_channels(SecretStr("json://127.0.0.1"))
gc.freeze()
