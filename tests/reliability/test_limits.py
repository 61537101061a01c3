"""Past a limit the refusal names it, and below one, memory does not grow with the input."""

import json

import pytest

from support import needs
from support.app import PIN_FILE
from support.oversized import cap_memory, cases
from support.state import StateFolder, pool


def test_oversized_input_is_refused_by_name_under_a_memory_cap(app, release, stack):
    for name, arguments, words in cases(app, release, stack):
        result = app.queen(*arguments, preexec_fn=cap_memory)
        assert result.code in (1, 65, 78) and words in result.out + result.err, name


def test_an_engine_at_the_limit_installs_and_starts_in_less_memory_than_its_size(
    app, publisher, server
):
    release = publisher.release(binary=publisher.engine().ljust(256 << 20, b"\0"))
    app.install(
        "--base-url", server.url, "--manifest-sha256", release.pin, preexec_fn=cap_memory
    ).ok()
    app.launch(preexec_fn=cap_memory).ok()


AWKWARD = {
    "open comments": (PIN_FILE, "/* " * 340_000),
    "one open string": (PIN_FILE, "'" + "a\\'" * 340_000),
    "const and spaces": (PIN_FILE, ("const" + " " * 1000) * 1000),
    "references": (
        ".env",
        "A=\n" + ("A=" + "${A}" * 2000 + "\n") * 30 + "QUEEN_SUPERVISOR_MANIFEST=${A}",
    ),
    "open quotes": (".env", 'A="\n' * 250_000 + "QUEEN_SUPERVISOR_MANIFEST="),
    "open brackets": ("config/queen.php", "<?php return " + "[" * 1_000_000),
    "deep arrays": ("config/queen.php", "<?php return " + "[" * 49_000 + "]" * 49_000 + ";"),
    "open heredocs": ("config/queen.php", "<?php " + "<<<A\n" * 200_000),
    "a long heredoc name": (
        "config/queen.php",
        "<?php <<<" + "A" * 100_000 + ("\n" + " " * 900) * 1000,
    ),
    "long comments": ("config/queen.php", "<?php //" + "?" * 1_000_000),
    "long escapes": ("config/queen.php", "<?php '" + "\\a" * 500_000),
    "empty lists": ("composer.lock", '{"a": [' + "[]," * 2_700_000 + "[]]}"),
    "empty objects": ("composer.lock", '{"a": [' + "{}," * 2_700_000 + "{}]}"),
    "continued lines": ("unit", "[Service]\nExecStart=" + "a\\\n" * 80_000),
    "repeated keys": ("unit", "[Service]\nExecStart=a\n" + "ExecStartPre=a\n" * 17_000),
    "blank lines": ("unit", " \n" * 130_000),
    "spaces in a key": ("unit", "[program:queen]\n" + ("a" + " " * 16_000 + "b\n") * 15),
    "bad lines": ("unit", "[program:queen]\n" + "a\n" * 130_000),
    "many runs of spaces": ("unit", "[program:queen]\n" + ("a" + " " * 255) * 1000),
    "many comments": ("unit", "[program:queen]\na=" + "a;" * 125_000),
    "long environment": ("unit", "[program:queen]\nenvironment=" + 'A="' + "a" * 250_000),
    "digits": ("unit", "[Service]\nExecStart=a\nTimeoutStopSec=" + "1" * 250_000 + "."),
}


@pytest.mark.parametrize(("name", "content"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_input_just_below_a_limit_ends_without_running_out(app, release, name, content):
    """The limit on CPU time is only there to end a hang."""
    app.write(name, content)
    if name == "composer.lock":
        app.drop_client()
    command = (
        ["doctor", "--unit", name] if name == "unit" else ["supervisor-install", *release.pinned]
    )
    result = app.queen(*command, wrap=[needs.program("prlimit"), "--cpu=5"], preexec_fn=cap_memory)
    assert result.code in (0, 1, 78)


def test_a_status_full_of_pools(app, stack):
    pools = [pool(running=0)] * (2**20 // (len(json.dumps(pool())) + 8))
    StateFolder(app.state, stack).hold().status(pool_status=pools)
    result = app.queen("supervisor", "status", "--check", "--json", preexec_fn=cap_memory)
    assert len(result.fails(1, "check.failed").json["readiness_issues"]) == len(pools)
