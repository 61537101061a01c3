import pytest

from support import sample_master
from support.host import Host
from support.recipes import Developer, GitPull
from support.state import StateFolder


@pytest.fixture
def master_release(publisher):
    return publisher.release(binary=sample_master.engine())


@pytest.fixture
def state(app, stack):
    """The state directory of a live, healthy master."""
    return StateFolder(app.state, stack).hold()


@pytest.fixture
def host(work, stack):
    return Host(work, stack)


@pytest.fixture
def developer(host, publisher):
    return Developer(host, publisher, "pin")


@pytest.fixture
def site(host, developer):
    """Installed in, but with no service yet."""
    site = GitPull(host, developer)
    site.sh("composer install; queen supervisor-install").ok()
    return site


@pytest.fixture
def named_site(site):
    """The same, with a state directory in .env that only root can make."""
    site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-shop >> .env").ok()
    return site
