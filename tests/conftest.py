import pytest
from hypothesis import settings

from sandbox import Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def sandbox(tmp_path):
    """A copy of the library with a toy paper, to run commands in and to break."""
    box = Sandbox(tmp_path / "project")
    yield box
    box.kill_leftovers()
