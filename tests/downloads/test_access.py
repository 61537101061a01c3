"""Logins, proxies and TLS."""

import base64
import shutil
import ssl
import sys

import pytest

from queen_installer.fetch.proxies import excludes
from support import needs, servers
from support.app import chown_tree, in_mounts, snapshot
from support.publisher import GITHUB_PATH, MANIFEST
from support.servers import redirect_to, status

AFRESH = ("--force", "--no-cache")
SECRET = "hunter2"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


def logins(server):
    return {headers["Authorization"] for _, headers in server.requests}


def test_the_default_source_is_queens_release_and_it_gets_no_token(
    app, release, serve, new_proxy, work
):
    shutil.copytree(release.path, work / f"site{GITHUB_PATH}0.6.0")
    github, store = serve(work / "site"), serve(work / "site")
    github.on("/", redirect_to("https://store.example"))
    proxy = new_proxy({"github.com:443": github.port, "store.example:443": store.port})
    env = {"HTTPS_PROXY": proxy.url, "QUEEN_SUPERVISOR_MIRROR_TOKEN": SECRET}
    app.install(env=env).ok()
    assert github.paths[0] == f"{GITHUB_PATH}0.6.0/{MANIFEST}"
    queens = f"https://github.com{GITHUB_PATH}0.6.0/"
    app.install(*AFRESH, "--base-url", queens, env=env).ok()
    netrc = app.write("netrc", f"default login me password {SECRET}")
    app.install(*AFRESH, env={"HTTPS_PROXY": proxy.url, "NETRC": netrc}).ok()
    app.install(*AFRESH, *release.signed, "--manifest", queens + MANIFEST, env=env).ok()
    assert logins(github) == logins(store) == {None}
    result = app.install("--supervisor-version", "0.9.0", env=env)
    result.fails(69, "unavailable.release", "release 0.9.0 is not there", "PHP client before")


@pytest.mark.parametrize("way", ["token", "netrc", "home netrc", "url"])
def test_a_login_goes_to_the_mirror_and_not_to_its_store(
    app, install, server, serve, release, work, way
):
    store = serve(release.path)
    server.on(".tar.gz", redirect_to(store.url))
    netrc = app.write(".netrc", f"machine localhost\r\nlogin me\r\npassword {SECRET}\r\n")
    how = {
        "token": {"env": {"QUEEN_SUPERVISOR_MIRROR_TOKEN": f"{SECRET}\n", "NETRC": netrc}},
        "netrc": {"env": {"NETRC": netrc}},
        "home netrc": {"env": {"HOME": app.path}},
        "url": {"url": server.url.replace("//", f"//me:{SECRET}@")},
    }[way]
    install(**how).ok()
    assert logins(server) == {f"Bearer {SECRET}" if way == "token" else BASIC}
    assert logins(store) == {None}


def test_a_signed_query_is_sent_and_never_shown_or_stored(app, release, server):
    url = server.url.replace("//", f"//me:{SECRET}@") + f"/?sig={SECRET}"
    env = {"QUEEN_SUPERVISOR_MIRROR_TOKEN": SECRET, "QUEEN_SUPERVISOR_RELEASE_BASE_URL": url}
    results = [
        app.queen(*command, "--json", "--verbose", env=env).ok()
        for command in (["supervisor-install"], ["lock"], ["mirror", "m"], ["verify"])
    ]
    assert server.paths[0] == f"/{MANIFEST}?sig={SECRET}"
    server.on(".tar.gz", status(302, Location=f"/gone?sig={SECRET}"))
    server.on("gone", status(403))
    results.append(app.install(*AFRESH, "--json", env=env).fails(69, "unavailable.access"))
    assert all(SECRET not in result.out + result.err for result in results)
    files = [app.path / name for name, (_, digest) in snapshot(app.path).items() if digest]
    assert all(SECRET.encode() not in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        ([f"https://me:{SECRET}@localhost/?sig={SECRET}"], {}),
        (["--base-url", f"http://me:{SECRET}@localhost/"], {}),
        (["--base-url", f"https://me:{SECRET}/x@localhost/"], {}),
        (["--base-url", f"https://me:123/{SECRET}@localhost/"], {}),
        (["--base-url", f"https://me:/{SECRET}@localhost/"], {}),
        (["--base-url", f"localhost/queen?sig={SECRET}"], {}),
        (["--base-url", f"me:{SECRET}@localhost/x"], {}),
        (["--base-url", f"me:a/{SECRET}@localhost/x"], {}),
        (["--base-url", f"{SECRET}@localhost/x"], {}),
        (["--key", f"-----BEGIN PRIVATE KEY-----\n{SECRET}"], {}),
        (
            ["--base-url", "https://localhost:1"],
            {"QUEEN_SUPERVISOR_MIRROR_TOKEN": f"{SECRET}\r\nX: y"},
        ),
        ([], {"HTTPS_PROXY": f"socks5://me:{SECRET}@localhost:1"}),
        ([], {"HTTPS_PROXY": f"http://me:{SECRET}@localhost:port"}),
    ],
)
def test_a_secret_in_the_wrong_shape_is_not_repeated(app, arguments, env):
    result = app.install(*arguments, "--json", env=env)
    assert result.code in (2, 78) and SECRET not in result.out + result.err


@pytest.mark.parametrize("over_tls", [False, True])
def test_a_proxy_with_a_login(install, server, new_proxy, authority, over_tls):
    proxy = new_proxy(
        {f"localhost:{server.port}": server.port}, authority.context() if over_tls else None, BASIC
    )
    install(env={"HTTPS_PROXY": proxy.url, "NO_PROXY": None}).fails(69, "unavailable.proxy", "407")
    install(env={"https_proxy": proxy.url.replace("//", f"//me:{SECRET}@"), "NO_PROXY": None}).ok()
    assert all("Proxy-Authorization" not in headers for _, headers in server.requests)


def test_a_proxys_password_need_not_be_utf_8(install, server, new_proxy):
    proxy = new_proxy({f"localhost:{server.port}": server.port}, login="Basic bWU66Q==")
    install(env={"HTTPS_PROXY": proxy.url.replace("//", "//me:%E9@"), "NO_PROXY": None}).ok()


@pytest.mark.parametrize("port", ["", ":8443"])
def test_an_ipv6_address_reaches_a_proxy_in_brackets(install, server, new_proxy, port):
    authority = f"[::1]{port or ':443'}"
    proxy = new_proxy({authority: server.port})
    install(url=f"https://[::1]{port}", env={"HTTPS_PROXY": proxy.url}).ok()
    assert [(path, headers["Host"]) for path, headers in proxy.requests] == [(authority, authority)]
    path, headers = server.requests[0]
    assert (path, headers["Host"]) == (f"/{MANIFEST}", f"[::1]{port}")


def test_a_login_follows_a_redirect_within_a_host_whose_name_is_not_ascii(
    install, serve, release, new_proxy
):
    site = serve(release.path, hosts=["xn--caf-dma.test"])
    site.on(MANIFEST, status(302, Location=f"/{MANIFEST}?moved"), times=1)
    proxy = new_proxy({"xn--caf-dma.test:443": site.port})
    install(url=f"https://me:{SECRET}@caf\xe9.test", env={"HTTPS_PROXY": proxy.url}).ok()
    assert len(site.requests) == 3 and logins(site) == {BASIC}


def test_no_cookie_is_sent_and_a_redirects_own_login_is_not_used(install, server, serve, release):
    store = serve(release.path)
    location = store.url.replace("//", f"//me:{SECRET}@") + f"/{MANIFEST}"
    server.on(MANIFEST, status(302, Location=location, Set_Cookie="session=1; Path=/"))
    install().ok()
    assert logins(store) == {None}
    assert not any("Cookie" in headers for _, headers in server.requests + store.requests)


@pytest.mark.parametrize(
    ("host", "rule"),
    [
        ("localhost", "a.test, localhost"),
        ("localhost", "localhost:{port}"),
        ("127.0.0.1", "fd00::/8,127.0.0.0/8"),
    ],
)
def test_no_proxy(install, server, new_proxy, host, rule):
    proxy = new_proxy({}, login="never")
    env = {"HTTPS_PROXY": proxy.url, "NO_PROXY": rule.format(port=server.port)}
    install(url=f"https://{host}:{server.port}", env=env).ok()
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("rule", "host", "expected"),
    [
        ("*", "a.test", True),
        (".corp.test", "a.corp.test", True),
        ("*.CORP.test", "corp.test", True),
        ("corp.test", "evilcorp.test", False),
        ("corp.test:8443", "corp.test", False),
        ("10.0.0.0/8", "11.0.0.1", False),
        ("[::1]:443", "::1", True),
        ("::/0", "127.0.0.1", False),
        (".", "a.test", False),
    ],
)
def test_no_proxy_rules(rule, host, expected):
    assert excludes(rule, (host, 443)) == expected


def test_which_authorities_are_believed(install, authority, serve, release, work):
    unset = {"QUEEN_SUPERVISOR_CA_BUNDLE": None}
    install(env=unset).fails(69, "unavailable.tls", "--ca-bundle")
    install(env=unset | {"SSL_CERT_FILE": authority.path}).ok()
    install(env=unset | {"SSL_CERT_FILE": work / "absent"}).fails(
        78, "settings.invalid", "SSL_CERT_FILE"
    )
    other = servers.Authority(work / "other")
    install("--ca-bundle", other.path, env={"SSL_CERT_FILE": authority.path}).fails(
        69, "unavailable.tls"
    )
    install(url=serve(release.path, hosts=["other.test"]).url).fails(
        69, "unavailable.tls", "mismatch"
    )


def test_the_system_store_and_ssl_cert_dir(app, install, authority):
    unset = {"QUEEN_SUPERVISOR_CA_BUNDLE": None}
    folder = authority.path.parent
    app.run(needs.program("openssl"), "rehash", folder).ok()
    install(env=unset | {"SSL_CERT_DIR": folder}).ok()
    needs.namespaces()
    # The system's, unless this Python brings an OpenSSL of its own, as conda's does.
    store = ssl.get_default_verify_paths().openssl_cafile
    install(env=unset).fails(69, "unavailable.tls")
    install(env=unset, wrap=in_mounts(f"mount --bind {authority.path} {store}")).ok()


def test_a_chain_without_a_key_identifier_names_that_cause_from_python_3_13(
    install, serve, release
):
    result = install(url=serve(release.path, key_id=False).url)
    if sys.version_info >= (3, 13):
        result.fails(69, "unavailable.tls", "Authority Key Identifier", "reissued")
    else:
        result.ok()


def test_a_client_certificate(install, serve, release, authority):
    url = serve(release.path, client_certificates=True).url
    assert install("--timeout", "2", url=url).code in (69, 75)
    certificate, key = authority.issue("client")
    install("--client-cert", certificate, "--client-key", key, url=url).ok()
    install("--client-cert", certificate, url=url).fails(78, "settings.invalid", "--client-cert")
    install("--client-key", key, url=url).fails(78, "settings.invalid", "--client-cert")


def test_an_archive_url_is_the_mirror_and_may_redirect_to_any_https_url(app, release, server):
    name = release.archive().name
    server.on("start", status(302, Location=f"{server.url}/{name}?cred=ci@corp"))
    env = {"QUEEN_SUPERVISOR_MIRROR_TOKEN": SECRET}
    app.install("--manifest", release.manifest, "--archive", f"{server.url}/start", env=env).ok()
    assert logins(server) == {f"Bearer {SECRET}"}


def test_logins_that_are_absent_or_unusable(app, install, server):
    install(env={"NETRC": app.write("netrc", "machine other.test login me password pw")}).ok()
    assert logins(server) == {None}
    install(env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": "caf\xe9"}).fails(78, "settings.invalid", "TOKEN")


def test_a_mirror_with_githubs_paths_is_still_a_mirror(install, release, serve, work):
    shutil.copytree(release.path, work / f"site{GITHUB_PATH}0.6.0")
    site = serve(work / "site")
    install(url=f"{site.url}{GITHUB_PATH}0.6.0", env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": SECRET}).ok()
    assert logins(site) == {f"Bearer {SECRET}"}


def test_a_proxy_that_is_busy_or_drops_the_tunnel_is_tried_again(install, server, new_proxy):
    proxy = new_proxy({f"localhost:{server.port}": server.port})
    faults, tunnel = [429, 502, 200], proxy.connect

    def connect(handler):
        handler.close_connection = True
        return handler.answer(faults.pop()) if faults else tunnel(handler)

    proxy.connect = connect
    install(env={"HTTPS_PROXY": proxy.url, "NO_PROXY": None}).ok()
    assert len(proxy.requests) == 4  # Both files then share one tunnel.


def test_a_home_netrc_that_is_no_readable_file_is_passed_over(app, install):
    app.env["HOME"] = app.path
    (netrc := app.path / ".netrc").mkdir()
    install().ok()
    netrc.rmdir()
    netrc.write_bytes(b" " * 2**21)
    assert "NETRC" not in install().fails(78, "settings.invalid", "netrc").err
    needs.commands_for_other_users()
    chown_tree(app.path, needs.WORKER)
    netrc.chmod(0)
    install(user=needs.WORKER).ok()
