from pathlib import Path

import pytest

from support import needs, sample_master_old
from support.state import StateFolder


@pytest.fixture
def master_release(publisher):
    """A release whose engine is the sample master."""
    first_line = f"#!{needs.python('3')} -IS\n".encode()
    return publisher.release(binary=first_line + Path(sample_master_old.__file__).read_bytes())


@pytest.fixture
def state(app, stack):
    """The state directory of a live, healthy master."""
    return StateFolder(app.state, stack).hold()
