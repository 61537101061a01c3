import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import needs
from support.app import App, base_environment
from support.publisher import Publisher, compile_engine
from support.servers import Authority, FileServer, Proxy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.umask(0o022)
# A shell's background job, or nohup, ignores these, and every command would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip")
    parser.addoption("--full", action="store_true", help="run every test, crash point and race")
    parser.addoption("--quick", action="store_true", help="skip what needs root or other programs")


def pytest_configure(config):
    needs.quick = config.getoption("--quick")
    config.addinivalue_line("markers", "full: a slow test or variant that only --full runs")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def pytest_xdist_auto_num_workers():
    """The tests of services and masters mostly wait."""
    return 2 * (os.cpu_count() or 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and not needs.is_excused(report.longrepr[2])
    ):
        report.outcome, report.longrepr = "failed", f"would skip: {report.longrepr[2]}"
    return report


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture
def work():
    """Unlike tmp_path, other users can enter it."""
    path = Path(tempfile.mkdtemp(prefix="queen-test-")).resolve()
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    needs.linux()
    return compile_engine(needs.program("cc"), tmp_path_factory.mktemp("engine"))


@pytest.fixture
def publisher(work, engine):
    return Publisher(work / "releases", engine)


@pytest.fixture
def release(publisher):
    return publisher.release()


@pytest.fixture
def new_app(work, publisher):
    env = base_environment(work / "home")
    env["QUEEN_SUPERVISOR_TRUSTED_ROOT"] = publisher.trusted_root
    return lambda name: App(work / name, env)


@pytest.fixture
def app(new_app):
    return new_app("app")


@pytest.fixture
def installed(app, release):
    app.install(*release.pinned).ok()
    return app


@pytest.fixture
def authority(work, app):
    """A certificate authority that the app's commands trust."""
    authority = Authority(work / "tls")
    app.env["QUEEN_SUPERVISOR_CA_BUNDLE"] = authority.path
    return authority


@pytest.fixture
def serve(stack, authority):
    return lambda folder, **tls: stack.enter_context(FileServer(folder, authority.context(**tls)))


@pytest.fixture
def server(serve, release):
    return serve(release.path)


@pytest.fixture
def new_proxy(stack):
    return lambda *arguments, **options: stack.enter_context(Proxy(*arguments, **options))
