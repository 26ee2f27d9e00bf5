import pytest

from boros_mcp.venue.http import Http
from tests.support.processes import all_end


@pytest.fixture
async def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BOROS_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    await all_end(tmp_path / "home")


@pytest.fixture
async def http():
    http = Http()
    yield http
    await http.close()
