from functools import cache

import pytest

from tests.models.local.engine.tiny import save_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model of some kind. Tests share it, so none may change it."""
    return cache(lambda kind: save_model(kind, tmp_path_factory.mktemp(kind)))
