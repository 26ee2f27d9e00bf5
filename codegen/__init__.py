"""Writes the files that follow from the tools' definitions. `make generate` runs it."""

import importlib
import json
import pkgutil
from dataclasses import asdict
from pathlib import Path

import boros_mcp.tools
from boros_mcp.settings import MODULES
from boros_mcp.tools.framework.catalog import CATALOG_PATH
from boros_mcp.tools.framework.definition import DEFINED
from codegen.methods import render_methods
from codegen.reference import render_page

ROOT = Path(__file__).parents[1]


def generated() -> dict[Path, str]:
    for module in pkgutil.walk_packages(boros_mcp.tools.__path__, "boros_mcp.tools."):
        importlib.import_module(module.name)
    tools = sorted(
        (tool.describe() for tool in DEFINED.values()),
        key=lambda info: (MODULES.index(info.module), info.name),
    )
    return {
        CATALOG_PATH: "[\n" + ",\n".join(json.dumps(asdict(tool)) for tool in tools) + "\n]\n",
        ROOT / "docs/tools.md": render_page(tools),
        ROOT / "boros_mcp/client_methods.py": render_methods(tools),
    }
