import pytest

from support import hostile_sites, needs
from support.app import chown_tree
from support.host import Host


@pytest.fixture
def host(work, stack):
    return Host(work, stack)


@pytest.fixture
def source(host, publisher):
    return hostile_sites.prepare(host, publisher)


@pytest.fixture
def deployed(app):
    """An app that a deploy user owns."""
    needs.commands_for_other_users()
    chown_tree(app.path, needs.STRANGER)
    return app
