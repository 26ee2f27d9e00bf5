"""docs/library.md runs as a notebook would run it, and mypy checks it as a user's program."""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parents[2]
CELLS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text("utf-8"), re.DOTALL)


async def test_the_notebook_runs(variables, sandbox, capsys):
    names = {}
    for cell in CELLS:
        ran = eval(compile(cell, "cell", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(ran):
            await ran

    assert await sandbox.position(names["dearest"]) == Decimal("-0.5")
    assert "LIMIT_EXCEEDED" in capsys.readouterr().out


def test_mypy_sees_the_methods_and_their_results(tmp_path):
    mistakes = """
await boros.place_order(market_id=1, side="up", size=1, order_type="market")
await boros.get_positions(market_id=1)
position.size + "1"
outcome.filled
"""
    program = tmp_path / "program.py"
    source = "async def main() -> None:\n" + textwrap.indent("".join(CELLS) + mistakes, "    ")
    program.write_text(source, "utf-8")

    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", program],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )

    lines = source.splitlines()
    faulted = [lines[int(n) - 1].strip() for n in re.findall(r":(\d+): error", checked.stdout)]
    assert faulted == mistakes.split("\n")[1:-1], checked.stdout
