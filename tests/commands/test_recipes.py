"""The four recipes of docs/fleets.md, with nginx as the mirror."""

import shutil

import pytest

from support import needs
from support.app import as_user, read_only
from support.nginx import PASSWORD, USER, nginx
from support.publisher import FOREIGN, identity


@pytest.fixture
def company(app, publisher, authority, work, stack):
    """A mirror of two releases, behind TLS and a login. Returns the settings that reach it."""
    for version in ("0.8.1", "0.9.0"):
        app.queen(
            "mirror",
            work / "www",
            *publisher.release(version).signed,
            "--supervisor-version",
            version,
        ).ok()
    url, log = stack.enter_context(
        nginx(needs.program("nginx"), work / "nginx", work / "www", authority)
    )
    base = {
        "QUEEN_SUPERVISOR_RELEASE_BASE_URL": url + "/v{version}",
        "QUEEN_SUPERVISOR_CA_BUNDLE": authority.path,
    }
    app.install("--supervisor-version", "0.8.1", "--dry-run", env=base).fails(
        69, "unavailable.access"
    )
    (work / "netrc").write_text(f"machine localhost login {USER} password {PASSWORD}\n")
    app.env |= (env := base | {"NETRC": work / "netrc"})
    app.pin_client("0.8.1")
    return env, log


def test_air_gap(app, company, new_app, work):
    needs.namespaces()
    app.queen("lock").ok()
    app.queen("mirror", work / "stick").ok()

    inside, no_network = new_app("inside"), {"wrap": ["unshare", "--net"]}
    inside.env["QUEEN_SUPERVISOR_TRUSTED_ROOT"] = None
    inside.pin_client("0.8.1")
    shutil.copy(app.lock, inside.lock)
    inside.queen("lock", "--check", **no_network).ok()
    inside.queen("mirror", work / "stick", "--check", **no_network).ok()
    inside.install("--locked", "--base-url", work / "stick/v{version}", **no_network).ok()
    inside.queen("vendor", **no_network).ok()
    assert (
        inside.run(inside.vendored, "--version", **no_network).ok().out
        == "queen-supervisor 0.8.1\n"
    )
    assert identity("0.8.1") in inside.queen("verify", **no_network).ok().out


def test_zero_downtime(company, new_app, work):
    env, log = company
    (work / "shared/storage").mkdir(parents=True)
    releases = {version: new_app(f"deploys/{version}") for version in ("0.8.1", "0.9.0")}
    for version, release in releases.items():
        (release.path / "storage").rmdir()
        (release.path / "storage").symlink_to(work / "shared/storage")
        release.pin_client(version)
        release.queen("lock", env=env).ok()
        release.install("--locked", env=env).ok()
        release.queen("vendor").ok()

    def start(version):
        (work / "next").symlink_to(releases[version].path)
        current = (work / "next").rename(work / "current")
        command = (
            current / "vendor/bin/queen-supervisor",
            "--version",
            "--artisan",
            current / "artisan",
        )
        assert releases[version].run(*command, cwd="/").ok().out == f"queen-supervisor {version}\n"

    requests = log.read_text()
    for version in ("0.8.1", "0.9.0", "0.8.1"):
        start(version)
    pruned = releases["0.9.0"].queen(
        "prune", "--yes", "--keep-app", releases["0.8.1"].path, "--json"
    )
    assert len(pruned.ok().json["kept"]) == 2
    start("0.8.1")
    assert log.read_text() == requests


def test_image_build(app, company, work):
    needs.namespaces()
    app.queen("lock").ok()
    app.install("--locked", "--target", FOREIGN.replace("-", "/")).ok()
    app.install("--locked").ok()
    app.queen("vendor", "--python", needs.python("3.10")).ok()
    image = shutil.copytree(app.path, work / "image", copy_function=shutil.copy)
    shutil.rmtree(app.path)
    wrap = [*read_only(work.parent), *as_user(needs.WORKER)]
    started = app.run(
        "vendor/bin/queen-supervisor", "--version", wrap=wrap, cwd=image, env={"HOME": None}
    )
    assert started.ok().out == "queen-supervisor 0.8.1\n"
    app.queen("verify", "--target", FOREIGN, cwd=image).ok()


def test_automation(app, company):
    log = company[1]
    assert app.install("--json").ok().json["changed"] is True
    requests = log.read_text()
    assert ".tar.gz" in requests
    assert app.install("--json").ok().json["changed"] is False
    assert log.read_text() == requests
