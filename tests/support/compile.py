"""Compiles the sandbox's contracts. Run `python -m tests.support.compile` after a change."""

import json
import subprocess
from typing import Any

from boros_mcp.sandbox.deploy import BYTECODE_FILE
from boros_mcp.sandbox.npm import npm_package

SOLC_PACKAGE = "solc@0.8.28"
SOURCE_DIR = BYTECODE_FILE.parent

_DEPLOYED = ("Amm", "Explorer", "Market", "MarketFactory", "MarketHub", "Router", "Token")
_RUN_SOLC = """
const input = require("fs").readFileSync(0, "utf8");
process.stdout.write(require(process.argv[1]).compile(input));
"""


class CompileError(RuntimeError):
    """solc refused the sources."""


def run_solc(sources: dict[str, Any], settings: dict[str, Any]) -> Any:
    """The `contracts` of solc's standard JSON output."""
    request = {"language": "Solidity", "sources": sources, "settings": settings}
    command = ["node", "--eval", _RUN_SOLC, str(npm_package(SOLC_PACKAGE))]
    output = json.loads(subprocess.check_output(command, input=json.dumps(request).encode()))
    errors = [e["formattedMessage"] for e in output.get("errors", []) if e["severity"] == "error"]
    if errors:
        raise CompileError("\n".join(errors))
    return output["contracts"]


def compile_contracts() -> dict[str, str]:
    """The creation code of each deployed contract, in hex."""
    paths = {path.relative_to(SOURCE_DIR).as_posix(): path for path in SOURCE_DIR.rglob("*.sol")}
    wanted = {name: path.stem for name, path in paths.items() if path.stem in _DEPLOYED}
    compiled = run_solc(
        {name: {"content": path.read_text("utf-8")} for name, path in paths.items()},
        {
            "evmVersion": "cancun",
            "optimizer": {"enabled": True, "runs": 10_000},
            # Without the sources' hash, a changed comment does not change the bytecode.
            "metadata": {"appendCBOR": False},
            "outputSelection": {name: {c: ["evm.bytecode.object"]} for name, c in wanted.items()},
        },
    )
    return {
        contract: compiled[name][contract]["evm"]["bytecode"]["object"]
        for name, contract in wanted.items()
    }


if __name__ == "__main__":
    BYTECODE_FILE.write_text(json.dumps(compile_contracts(), indent=0, sort_keys=True) + "\n")
