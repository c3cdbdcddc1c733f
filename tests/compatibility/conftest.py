"""The tests use the installed package, and the programs in $PIXELTRACK_BIN or build/bin."""

import pytest
from pinned import BIN, make_data_sets


@pytest.fixture(scope="session")
def data_sets(tmp_path_factory):
    """A folder with a data set for each file of stored events."""
    return make_data_sets(BIN, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def data(data_sets):
    return data_sets / "collisions"
