"""The conftest of the copy that is mutated. There, a test that is written for every store runs on the memory store."""

import pytest

from forebay.adapters.memory.store import MemoryStore


@pytest.fixture
def open_store():
    return MemoryStore
