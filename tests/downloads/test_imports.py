"""httpx is slow to import, so only a command that makes a request loads it."""


def test_only_a_request_loads_httpx(app, release, server, work):
    def loads_httpx(*arguments):
        trace = app.queen(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().err
        return "httpx" in {line.rpartition("|")[2].strip() for line in trace.splitlines()}

    (work / "home").mkdir()
    download = ("supervisor-install", "--base-url", server.url, "--manifest-sha256", release.pin)
    assert loads_httpx(*download)
    for arguments in (
        ["--help"],  # It imports every command.
        download,
        [*download, "--install-path", work / "from-the-cache"],
        ["mirror", work / "copy", *release.pinned],
        ["verify", "--manifest-sha256", release.pin],
    ):
        assert not loads_httpx(*arguments), arguments
