"""The recipes of docs/mirrors.md, with nginx as the mirror."""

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
    root = ("--trusted-root", app.env["QUEEN_SUPERVISOR_TRUSTED_ROOT"])
    inside.queen("lock", "--check", *root, **no_network).ok()
    inside.queen("mirror", work / "stick", "--check", *root, **no_network).ok()
    inside.install("--locked", "--base-url", work / "stick/v{version}", **no_network).ok()
    assert (
        inside.run(inside.vendored, "--version", **no_network).ok().out
        == "queen-supervisor 0.8.1\n"
    )
    assert identity("0.8.1") in inside.queen("verify", *root, **no_network).ok().out


def test_a_release_installed_for_two_targets_can_be_copied_and_started_read_only(
    app, company, work
):
    needs.namespaces()
    app.queen("lock").ok()
    app.install("--locked", "--target", FOREIGN.replace("-", "/")).ok()
    app.install("--locked").ok()
    app.queen("vendor", "--python", needs.python("3.9")).ok()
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
