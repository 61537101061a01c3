"""A pipe may be given by whoever runs the command, but not by the app's files."""

import os

import pytest

from support.app import SCRIPTS
from support.publisher import Key


@pytest.mark.parametrize(
    "name", ["KEY", "TRUSTED_ROOT", "TUF_ROOT", "CA_BUNDLE", "CLIENT_CERT", "CLIENT_KEY"]
)
def test_a_pipe_that_the_env_file_names_is_refused(app, server, release, name):
    os.mkfifo(app.path / "pipe")
    variable = f"QUEEN_SUPERVISOR_{name}"
    app.write(".env", f"{variable}=pipe\n")
    unset = {variable: None, "QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    result = app.install("--base-url", server.url, env=unset)
    result.fails(78, "settings.invalid", variable, f"{app.path}/pipe is not a regular file")


@pytest.mark.parametrize("name", ["MANIFEST", "BUNDLE", "ARCHIVE"])
def test_a_releases_file_is_never_a_pipe(app, release, name):
    os.mkfifo(app.path / "pipe")
    app.write(".env", f"QUEEN_SUPERVISOR_{name}=pipe\n")
    app.install(*release.signed).fails(69, "unavailable.access", "Not a regular file")


@pytest.mark.parametrize(
    "command",
    [
        '"$@" --key <(cat key.pub) --ca-bundle <(cat "$QUEEN_SUPERVISOR_CA_BUNDLE")',
        'cat key.pub | QUEEN_SUPERVISOR_KEY=/dev/stdin "$@"',
    ],
)
def test_a_pipe_in_an_option_or_a_variable_is_read(app, server, release, command):
    release.sign_with(Key(app.path / "key.pub"))
    install = (SCRIPTS / "queen", "supervisor-install", "--base-url", server.url)
    app.run("bash", "-c", command, "bash", *install).ok()
