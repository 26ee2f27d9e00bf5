import pytest

from tests.guard.scene import Scene


@pytest.fixture
async def scene(sandbox):
    return await Scene.open(sandbox)
