"""Runs every `boros-mcp` command in the docs. CONTRIBUTING.md has the convention."""

import asyncio
import re
import shlex
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.client import spawn

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^ *```(\w*)([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(\w+=\S+ +)*boros-mcp( |$)")
_IDS = {
    "PREVIEW_ID": r'(?:"previewId":"|Preview ID +)([\w-]+)',
    "ACTION_ID": r'(?:"actionId":"|Action ID +)([\w-]+)',
    "RULE_ID": r"\b(r_[0-9a-f]{16})\b",
    "ORDER_ID": r"(?<![\w.])(9\d{18})\b",
}
_STAYS_UP_SECONDS = 3


def commands(language: str, body: str) -> Iterator[str]:
    for line in body.replace("\\\n", " ").splitlines():
        if language == "console" and not line.strip().startswith("$ "):
            continue
        line = line.strip().removeprefix("$ ")
        if language in ("sh", "bash", "shell", "console") and _COMMAND.match(line):
            yield line


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if any(list(commands(kind, body)) for kind, _, body in _BLOCK.findall(page.read_text("utf-8")))
]


async def run(line: str, env: dict[str, str]) -> str:
    words = shlex.split(line, comments=True)
    start = words.index("boros-mcp")
    variables = dict(word.split("=", 1) for word in words[:start])
    # No example may reach a real host: its addresses give way to the sandbox's.
    variables = {name: value for name, value in variables.items() if "://" not in value}
    arguments = [re.sub(r"\w+://.*", env["ARBITRUM_RPC"], word) for word in words[start + 1 :]]
    process = await spawn(env | variables, *arguments)
    expected = {int(found[1]) if (found := re.search(r"# exits (\d+)", line)) else 0}
    try:
        if "# waits for the wallet" in line:
            seen = b""
            while b"http://" not in seen:
                seen += (more := await process.stderr.readline())
                assert more, f"{line}\n{seen.decode()}"
            process.send_signal(signal.SIGINT)
            expected = {130}
        elif "# keeps running" in line:
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=_STAYS_UP_SECONDS)
            if process.returncode is not None:
                pytest.fail(f"{line}\n{(await process.stderr.read()).decode()}")
            process.terminate()
            expected = {0, -signal.SIGTERM}
        stdout, stderr = await process.communicate(b"")
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode in expected, f"{line}\n{stdout.decode()}{stderr.decode()}"
    return stdout.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_every_command_on_the_page_runs(page, sandbox, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Node stays for the sandbox's anvil, but `setup` must find no real client.
    (programs := tmp_path / "bin").mkdir()
    for found in filter(None, map(shutil.which, ("node", "npm", "anvil", "sh"))):
        (programs / Path(found).name).symlink_to(found)
    env = sandbox.env | {"PATH": str(programs), "BOROS_CU_PER_MINUTE": "100000"}
    sandbox.set_budget(100_000)
    ids = {}
    for language, options, body in _BLOCK.findall(page.read_text("utf-8")):
        if title := re.search(r'title="([\w.-]+)"', options):
            Path(title[1]).write_text(body, "utf-8")
        for line in commands(language, body):
            for placeholder, value in ids.items():
                line = line.replace(placeholder, value)
            output = await run(line, env)
            ids |= {name: found[1] for name, p in _IDS.items() if (found := re.search(p, output))}
