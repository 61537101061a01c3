import pytest

from support import needs


@pytest.fixture
def export(app, release, work):
    """An export of the app's locked engine."""
    needs.program("php")
    app.queen("lock", *release.signed).ok()
    app.queen("export", work / "export", *release.signed).ok()
    return work / "export"
