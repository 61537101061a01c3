"""bin/queen imports nothing from the host, so it must carry all that a download needs."""

import sys


def test_it_downloads_through_a_proxy_and_verifies_certificates(
    app, server, release, new_proxy, authority
):
    app.queen("init", *release.signed).ok()
    install = (sys.executable, "-S", "bin/queen", "supervisor-install", "--base-url", server.url)
    proxy = new_proxy({f"localhost:{server.port}": server.port}, authority.context())
    app.run(*install, env={"QUEEN_SUPERVISOR_CA_BUNDLE": None}).fails(69, "unavailable.tls")
    app.run(*install, env={"HTTPS_PROXY": proxy.url, "NO_PROXY": None}).ok()
    assert len(proxy.requests) == 1 and app.binary.read_bytes() == release.binary
