"""Builds the bundle for Claude Desktop: `python -m bundle [FOLDER]`.

The client installs Python and the dependencies with its own uv, so the bundle holds only our wheel.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

from boros_mcp.sandbox.npm import npm_package
from boros_mcp.version import __version__

PACKER = "@anthropic-ai/mcpb@2.1.2"
_HERE = Path(__file__).parent
_SERVER = "from boros_mcp.cli.main import main\n\nmain()\n"
# The wheel is named by its path, so that no package of the same name can take its place.
_PROJECT = """\
[project]
name = "boros-mcp-bundle"
version = "$version"
requires-python = "==$python.*"
dependencies = ["boros-mcp[analysis]"]

[tool.uv.sources]
boros-mcp = { path = "boros_mcp-$version-py3-none-any.whl" }
"""


def build(folder: Path) -> Path:
    bundle = folder / f"boros-mcp-{__version__}.mcpb"
    # Left to itself, uv takes the newest Python, for which a dependency may need a compiler.
    python = (_HERE.parent / ".python-version").read_text("utf-8").strip()
    files = {
        "manifest.json": (_HERE / "manifest.json").read_text("utf-8"),
        "pyproject.toml": _PROJECT,
        "server.py": _SERVER,
    }
    with tempfile.TemporaryDirectory() as stage:
        for name, text in files.items():
            filled = Template(text).safe_substitute(version=__version__, python=python)
            Path(stage, name).write_text(filled, "utf-8")
        wheel = [sys.executable, "-m", "build", "--wheel", "--quiet", "--outdir", stage]
        subprocess.run([*wheel, _HERE.parent], check=True)
        # Packing runs the official validator first.
        packer = npm_package(PACKER) / "dist/cli/cli.js"
        subprocess.run(["node", packer, "pack", stage, bundle], check=True)
    return bundle


if __name__ == "__main__":
    build(Path(sys.argv[1] if sys.argv[1:] else "dist").absolute())
