import contextlib

import pytest

from forebay.domain.errors import Effect, Failure


@contextlib.contextmanager
def fails(code, effect=Effect.NOT_APPLIED, match=None):
    with pytest.raises(Failure, match=match) as caught:
        yield caught
    assert (caught.value.code, caught.value.effect) == (code, effect), caught.value.message
