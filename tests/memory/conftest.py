import pytest

from support.keeping import opened


@pytest.fixture
def shared(home):
    """The services of the home outside any project."""
    with opened(home) as services:
        yield services


@pytest.fixture
def garden(home):
    with opened(home, "garden") as services:
        yield services


@pytest.fixture
def kitchen(home):
    with opened(home, "kitchen") as services:
        yield services
