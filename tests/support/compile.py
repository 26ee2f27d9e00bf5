"""Compiles our contracts. Run `python -m tests.support.compile` after a change."""

import json
import subprocess
from typing import Any

from boros_mcp.assets import ABI_DIR
from boros_mcp.protocol.guard import CODE_FILE
from boros_mcp.sandbox.deploy import BYTECODE_FILE
from boros_mcp.sandbox.npm import npm_package

SOLC_PACKAGE = "solc@0.8.28"
SOURCE_DIR = BYTECODE_FILE.parent
GUARD_SOURCE = ABI_DIR.parent / "contracts" / "BorosGuard.sol"
GUARD_ABI_FILE = ABI_DIR / "guard.json"

_SETTINGS = {
    "evmVersion": "cancun",
    "optimizer": {"enabled": True, "runs": 10_000},
    # Without the sources' hash, a changed comment does not change the bytecode.
    "metadata": {"appendCBOR": False},
}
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
            **_SETTINGS,
            "outputSelection": {name: {c: ["evm.bytecode.object"]} for name, c in wanted.items()},
        },
    )
    return {
        contract: compiled[name][contract]["evm"]["bytecode"]["object"]
        for name, contract in wanted.items()
    }


def compile_guard(source: str | None = None) -> tuple[str, str]:
    """The text of the guard's ABI file and of its code file. `source` replaces the guard's own."""
    texts = {path.name: path.read_text("utf-8") for path in GUARD_SOURCE.parent.glob("*.sol")}
    name, contract = GUARD_SOURCE.name, GUARD_SOURCE.stem
    texts[name] = source or texts[name]
    compiled = run_solc(
        {file: {"content": text} for file, text in texts.items()},
        {**_SETTINGS, "outputSelection": {name: {contract: ["abi", "evm.bytecode.object"]}}},
    )[name][contract]
    rows = [json.dumps(row, separators=(",", ":")) for row in compiled["abi"] if "name" in row]
    return "[\n" + ",\n".join(rows) + "\n]\n", compiled["evm"]["bytecode"]["object"] + "\n"


if __name__ == "__main__":
    for file, text in zip((GUARD_ABI_FILE, CODE_FILE), compile_guard(), strict=True):
        file.write_text(text)
    BYTECODE_FILE.write_text(json.dumps(compile_contracts(), indent=0, sort_keys=True) + "\n")
