"""Installs pinned npm packages into the user's cache, once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from boros_mcp.files import user_folder

_INSTALL_TIMEOUT_SECONDS = 600


class ToolUnavailable(RuntimeError):
    """A program that the sandbox needs could not be installed or started."""


def search_path() -> str:
    """An app that macOS's Dock starts has none of the shell's PATH, nor has its MCP server."""
    folders = os.get_exec_path()
    if sys.platform == "darwin":
        folders += ["/opt/homebrew/bin", "/usr/local/bin", str(Path.home() / ".foundry/bin")]
    return os.pathsep.join(folders)


def npm_package(spec: str) -> Path:
    """The folder of `name@version`, installed on first use. Blocks while npm runs.

    Its parent `node_modules` also holds the package's dependencies.
    """
    name, _, version = spec.rpartition("@")
    if not name or not version[:1].isdigit():
        raise ValueError(f"{spec!r} is not pinned: write name@1.2.3")
    cache = user_folder("XDG_CACHE_HOME", ".cache") / "boros-mcp" / "npm"
    prefix = cache / spec.replace("/", "+")
    # Written last, so that an interrupted install is done again.
    finished = prefix / "installed"
    if not finished.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix / "lock"):
            if not finished.exists():
                _install(spec, prefix)
                finished.touch()
    return prefix / "node_modules" / name


def _install(spec: str, prefix: Path) -> None:
    npm = shutil.which("npm", path=search_path())
    if npm is None:
        raise ToolUnavailable(
            f"{spec} comes from npm, which is not on PATH. Install Node.js 26 or later and retry."
        )
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-save", "--loglevel=error"]
    try:
        subprocess.run(
            [npm, "install", "--prefix", str(prefix), *options, spec],
            env=os.environ | {"PATH": search_path()},  # Where npm finds node.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=_INSTALL_TIMEOUT_SECONDS,
        )
    except subprocess.SubprocessError as error:
        reason = getattr(error, "stderr", None) or error
        raise ToolUnavailable(
            f"npm could not install {spec}. Check the network and retry.\n{reason}"
        ) from error
