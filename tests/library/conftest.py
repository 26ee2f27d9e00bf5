import pytest

from boros_mcp import Boros


@pytest.fixture
def variables(sandbox, monkeypatch):
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
async def boros(variables):
    async with Boros() as boros:
        yield boros
