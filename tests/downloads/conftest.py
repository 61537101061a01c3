import pytest


@pytest.fixture
def install(app, release, server):
    """Install by a pin from the server, asking it again each time."""

    def install(*options, url=server.url, **how):
        pinned = ("--base-url", url, "--manifest-sha256", release.pin)
        return app.install(*pinned, "--force", "--no-cache", *options, **how)

    return install
