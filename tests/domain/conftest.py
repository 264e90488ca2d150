import pytest

from forebay.adapters.memory.store import MemoryStore
from support.world import World


@pytest.fixture
def world():
    return World(MemoryStore)
