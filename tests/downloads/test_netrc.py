"""A netrc file gives the login that curl takes from it."""

from base64 import b64encode

import pytest

from queen_installer.fetch.netrc import login_for
from support import needs

OURS = b"machine localhost login me password pw\n"
OTHER = b"machine other.test login you password theirs\n"
AS_CURL = [
    (OTHER + b"\n# a comment after a blank line\n" + OURS, b"me:pw"),
    (OTHER + b"\n# and no login is needed\n", None),
    (b"# caf\xe9, it's Latin-1\n" + OURS, b"me:pw"),
    (b"#machine localhost login old password old\n" + OURS, b"me:pw"),
    (b"machine localhost\r\n\tlogin me # mine\r\n\tpassword pw\r\n", b"me:pw"),
    (b"MACHINE LocalHost protocol https Password pw Login me\n", b"me:pw"),
    (b'machine localhost login "m e" password "a \\"b\\" \\\\\\t"\n', b'm e:a "b" \\\t'),
    (b"machine localhost login me password a#b\\c'\xc3\xa9\n", b"me:a#b\\c'\xc3\xa9"),
    (b"machine localhost login default password machine\n", b"default:machine"),
    (b"macdef init\nmachine localhost login no password no\n\n" + OURS, b"me:pw"),
    (OURS + b"machine localhost login second password second\n", b"me:pw"),
    (OTHER + b"default login any password one\n", b"any:one"),
    (OURS + b"default login any password one\n", b"me:pw"),
    (b"machine localhost.test login me password pw\n", None),
    (b"", None),
]
# Debian 12's curl takes nothing, or something else, from these.
BEYOND_CURL = [
    (b"\xef\xbb\xbf" + OURS, b"me:pw"),
    (b'machine other.test password "unclosed\n' + OURS, b"me:pw"),
    (b"machine other.test login default password theirs\n", None),
    (b"machine localhost user me account login password #pw", b"me:#pw"),
]


@pytest.mark.parametrize(("text", "expected"), AS_CURL + BEYOND_CURL)
def test_the_login(text, expected):
    login = login_for("localhost", text)
    assert (login and b":".join(login)) == expected


def test_curl_agrees(app, server, authority):
    curl = (needs.program("curl"), "--cacert", authority.path, "--netrc-file", "netrc", server.url)
    for text, expected in AS_CURL:
        app.write("netrc", text)
        app.run(*curl).ok()
        sent = server.requests[-1][1]["Authorization"]
        assert sent == (expected and f"Basic {b64encode(expected).decode()}"), text


def test_an_install_reads_it(app, install, server):
    for text, login in ((AS_CURL[1][0], None), (AS_CURL[0][0], "Basic bWU6cHc=")):
        app.write(".netrc", text)
        install(env={"HOME": app.path}).ok()
        assert server.requests[-1][1]["Authorization"] == login
    install(env={"NETRC": "absent"}).fails(78, "settings.invalid", "NETRC", "absent")
    install(env={"NETRC": "/dev/zero"}).fails(78, "settings.invalid", "1 MiB")
