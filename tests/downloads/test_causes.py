"""A download that cannot work stops at once, and names its real cause."""

import shutil
from datetime import timedelta

import pytest

from support.publisher import BUNDLE, GITHUB_PATH, MANIFEST
from support.servers import endless, redirect_to, status

PAGE = b"\xef\xbb\xbf\r\n  <!DOCTYPE html><title>Sign in</title>"


@pytest.mark.parametrize(
    ("fault", "exit_code", "code", "requests"),
    [
        (status(401), 69, "unavailable.access", 1),
        (status(403), 69, "unavailable.access", 1),
        (status(404), 69, "unavailable.release", 1),
        (status(400), 69, "unavailable.http", 1),
        (status(206), 69, "unavailable.http", 1),
        (redirect_to("http://localhost:1"), 69, "unavailable.redirect", 1),
        (redirect_to("https://localhost:port"), 69, "unavailable.redirect", 1),
        (redirect_to("https://[::1"), 69, "unavailable.redirect", 1),
        (redirect_to(""), 69, "unavailable.redirect", 6),
        (endless, 65, "manifest.too_large", 1),
        (status(200, body=b"{", Content_Length=2**40), 65, "manifest.too_large", 1),
    ],
)
def test_a_lasting_fault_is_not_retried(install, server, fault, exit_code, code, requests):
    server.on(MANIFEST, fault)
    assert "%2F" not in install().fails(exit_code, code).err
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("name", "page"),
    [(MANIFEST, PAGE), (MANIFEST, PAGE * 9000), (BUNDLE, b"<html>"), (".tar.gz", PAGE)],
    ids=["manifest", "past the limit", "bundle", "archive"],
)
def test_a_login_page_is_named_as_a_web_page(app, server, name, page):
    server.on(name, status(200, body=page))
    result = app.install("--base-url", server.url)
    result.fails(69, "unavailable.web_page", name, "web page", "login")
    assert not app.binary.exists()


def test_a_refusal_says_which_login_was_sent(app, install, server):
    server.on(MANIFEST, status(401))
    netrc = app.write("netrc", "default login me password pw")
    for env, words in (
        ({}, "no login"),
        ({"NETRC": netrc}, f"the login from {netrc}"),
        ({"QUEEN_SUPERVISOR_MIRROR_TOKEN": "t"}, "the login from QUEEN_SUPERVISOR_MIRROR_TOKEN"),
    ):
        install(env=env).fails(69, "unavailable.access", words)


def test_a_refusal_tells_a_signed_url_and_a_redirect_from_a_missing_login(
    install, server, serve, release
):
    server.on(MANIFEST, status(403), times=1)
    install(url=f"{server.url}?sig=1").fails(69, "unavailable.access", "the query in", "expires")
    store = serve(release.path)
    store.on(MANIFEST, status(401))
    server.on(MANIFEST, redirect_to(store.url))
    refused = install(env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": "t"})
    refused.fails(69, "unavailable.access", store.url, "redirected there", "No login follows")


def test_a_proxy_that_is_down_is_named(install):
    down = install("--timeout", "0.5", env={"NO_PROXY": None})
    down.fails(75, "temporary.network", "through the proxy in HTTPS_PROXY")


@pytest.mark.parametrize(
    "password", ["pa#ss", "12#ss", "#ss", "p@a#ss", "pa/ss", "pa?ss", "p[a]ss"]
)
def test_a_raw_character_in_a_password_is_to_be_percent_encoded(install, server, password):
    url = server.url.replace("//", f"//me:{password}@")
    for result in (install(url=url), install(env={"HTTPS_PROXY": url, "NO_PROXY": None})):
        assert password not in result.fails(78, "settings.invalid", "percent-encode", "%23").err
    assert server.requests == []


def test_the_encoded_password_arrives_as_it_was_meant(install, server):
    install(url=server.url.replace("//", "//me:pa%23ss%E9@")).ok()
    assert server.requests[0][1]["Authorization"] == "Basic bWU6cGEjc3Pp"


@pytest.mark.parametrize(("code", "name"), [(400, "/"), (403, "/"), (404, "/"), (404, ".tar.gz")])
def test_a_proxy_of_github_that_refuses_the_encoded_slash(
    install, release, serve, work, code, name
):
    paths = [f"{GITHUB_PATH}0.6.0", f"{GITHUB_PATH}0.6.0".replace("%2F", "/")]
    for path in paths:
        shutil.copytree(release.path, work / f"site{path}")
    site = serve(work / "site")
    site.on("%2Fv0.6.0/" + ("" if name == "/" else release.archive().name), status(code))
    result = install(url=site.url + paths[0])
    assert result.code == 69 and "%2F, an encoded slash" in result.err
    install(url=site.url + paths[1]).ok()


def test_a_store_that_signs_each_file_apart(app, release, server):
    def signed(name):
        return f"/{name}?X-Amz-Credential=a%2Fb&X-Amz-Signature={len(name)}+=,"

    def check(handler, body):
        is_signed = handler.path == signed(handler.path[1:].partition("?")[0])
        return handler.answer(200, body) if is_signed else handler.answer(403)

    server.on("/", check)
    base = f"{server.url}?{signed(MANIFEST).partition('?')[2]}"
    files = {"MANIFEST": MANIFEST, "BUNDLE": BUNDLE, "ARCHIVE": release.archive().name}
    env = {f"QUEEN_SUPERVISOR_{kind}": server.url + signed(name) for kind, name in files.items()}
    app.install("--base-url", base).fails(69, "unavailable.access", "single file", *env)
    app.install("--no-cache", env=env).ok()


def test_a_space_or_an_accent_in_a_url_is_encoded(install, server):
    install(url=f"{server.url}/caf\xe9 1").fails(69, "unavailable.release")
    assert server.paths == [f"/caf%C3%A9%201/{MANIFEST}"]
    assert server.requests[0][1]["Host"] == f"localhost:{server.port}"
    install(url="https://a..localhost").fails(69, "unavailable.url")


@pytest.mark.parametrize("days", [365, -365])
def test_a_clock_that_is_a_year_off_is_named(install, serve, release, days):
    site = serve(release.path, ahead=timedelta(days))
    result = install(url=site.url).fails(
        69, "unavailable.tls", "this host's clock", "set the clock"
    )
    assert "--ca-bundle" not in result.err


def test_a_folder_may_be_named_like_a_login(app, release):
    (app.path / "ci:job@2?").symlink_to(release.path)
    app.install("--base-url", "ci:job@2?", "--manifest-sha256", release.pin).ok()


def test_a_deleted_working_directory_matters_only_to_a_relative_path(app, release):
    deleted = ["sh", "-ec", 'mkdir gone; cd gone; rmdir ../gone; exec "$@"', "sh"]
    app.install("--app-dir", app.path, *release.pinned, wrap=deleted).ok()
    result = app.install("--app-dir", app.path, "--base-url", "mirror", "--force", wrap=deleted)
    result.fails(78, "settings.invalid", "--base-url", "working directory was deleted")
