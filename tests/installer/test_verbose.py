import sys


def test_it_shows_each_source_request_and_check_and_no_secret(app, server, release):
    app.write(".env", "QUEEN_SUPERVISOR_MIRROR_TOKEN=t0ken\n")
    url = server.url.replace("//", "//user:passw0rd@") + "?sig=s1gned"
    result = app.install("--base-url", url, "--verbose", "--json").ok()
    for fact in (
        "base-url comes from --base-url",
        f"mirror-token comes from QUEEN_SUPERVISOR_MIRROR_TOKEN in {app.path}/.env",
        "trusted-root comes from QUEEN_SUPERVISOR_TRUSTED_ROOT",
        f"{server.url}/{release.archive().name}",
        "was signed by https://github.com/queen-mq/",
        "has the manifest's SHA-256",
        "calls itself 0.6.0",
    ):
        assert fact in result.err
    assert not any(secret in result.err for secret in ("t0ken", "passw0rd", "s1gned"))
    assert result.json["changed"] and app.install("--base-url", url).ok().err == ""


def test_a_bugs_traceback_is_shown_only_when_asked_for(app):
    code = "import os, runpy; os.path.realpath = None; runpy.run_module('queen_installer')"
    for words, is_shown in (
        (["list"], False),
        (["list", "--verbose"], True),
        (["--verbose", "list"], True),
    ):
        process = app.start(sys.executable, "-c", code, *words)
        error = process.communicate()[1]
        assert process.returncode == 70 and "[internal.error]" in error
        assert ("Traceback" in error) == is_shown
