import pytest

from support import sample_master
from support.app import finish
from support.state import StateFolder


@pytest.fixture
def state(app, stack):
    """The state directory of a live, healthy master."""
    return StateFolder(app.state, stack).hold()


@pytest.fixture
def run_master(work, stack):
    """Start the sample master in an app, with no launcher."""
    binary = work / "sample-master"
    binary.write_bytes(sample_master.engine("0.8.1"))
    binary.chmod(0o755)

    def run(app, *arguments, **options):
        process = app.start(binary, *arguments, **options)
        stack.callback(finish, process)
        stack.callback(process.kill)
        return process

    return run
