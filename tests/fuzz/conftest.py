import asyncio
import json
import logging

import pytest

from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.wiring import App
from tests.support.trading import impatient  # noqa: F401

_HANG_SECONDS = 55  # Most clients give up on a call after 60.


class Trials(logging.Handler):
    """Counts inputs, and keeps one for each distinct failure."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.count = 0
        self.failures: dict[str, str] = {}
        self._logged = ""

    def emit(self, record):
        lines = record.getMessage().splitlines()
        frames = [line.strip() for line in lines if "boros_mcp" in line and "File" in line]
        self._logged = " ".join([lines[0].partition("with")[2], *frames[-2:]])

    def fail(self, kind: str, *given) -> None:
        self.failures.setdefault(kind, ascii(given)[:400])

    def check_log(self, *given) -> None:
        if self._logged:
            self.fail(self._logged, *given)
        self._logged = ""

    async def call(self, app: App, tool: str, arguments: dict, *given) -> dict:
        """The envelope, which must be strict JSON that can be written out."""
        self.count += 1
        try:
            reply = await asyncio.wait_for(call_tool(app, tool, arguments), _HANG_SECONDS)
            json.dumps(reply.envelope, allow_nan=False)
            reply.text().encode()
        except (TimeoutError, TypeError, ValueError) as fault:
            self.fail(f"{tool}: {type(fault).__name__}", arguments, *given)
            return {"ok": False, "error": {"code": ""}}
        self.check_log(tool, arguments, *given)
        return reply.envelope


@pytest.fixture
def trials(record_property, impatient, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)  # Some generated arguments are paths.
    monkeypatch.setattr("boros_mcp.venue.api.client._RETRY_AFTER_SECONDS", ())
    trials, logger = Trials(), logging.getLogger("boros_mcp")
    logger.addHandler(trials)
    yield trials
    logger.removeHandler(trials)
    record_property("inputs", trials.count)
    assert trials.count
    if trials.failures:
        pytest.fail("\n".join(f"{k}\n    {v}" for k, v in trials.failures.items()), pytrace=False)


@pytest.fixture
def new_app(sandbox):
    """An App that remembers nothing."""
    return lambda **variables: App(Settings.load(sandbox.env | variables))
