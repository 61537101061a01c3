"""What is tried again, for how long, and what ends a download."""

import email.utils
import random
import socket
import sys
import time
from itertools import pairwise

import pytest

from queen_installer.fetch.deadline import DEFAULT_PATIENCE
from support import servers
from support.app import finish
from support.publisher import MANIFEST
from support.servers import cut, stall, status, steady, trickle_headers

YEAR = 365 * 86_400
NOON = 1_788_264_000
SCALED = """
from queen_installer.fetch import deadline
seconds, size = deadline.DEFAULT_PATIENCE
deadline.DEFAULT_PATIENCE = deadline.Patience(seconds / {0}, size // {0})
from queen_installer.cli.main import main
main()
"""


@pytest.fixture
def scale(full):
    """Two minutes pass in a second and a half, except under --full."""
    return 1 if full else 80


@pytest.fixture
def by_default(app, server, publisher, scale):
    """Install with no --timeout an archive that 50 kB/s takes longer than the default time for."""
    size = int(1.2 * 50_000 * DEFAULT_PATIENCE.seconds / scale)
    release = publisher.release()
    release.replace_archive(random.Random(0).randbytes(size))

    def install():
        options = ("--dry-run", "--base-url", server.url, "--manifest-sha256", release.pin)
        command = (sys.executable, "-c", SCALED.format(scale), "supervisor-install", *options)
        return finish(app.start(*command), 1200)

    return install


def test_a_steady_50_kb_a_second_finishes_even_if_it_must_start_again(by_default, server):
    server.on(".tar.gz", steady(50_000, share=0.9), times=1)
    server.on(".tar.gz", steady(50_000))
    by_default().ok()


def test_a_trickle_ends(by_default, server):
    server.on(".tar.gz", steady(2_000))
    by_default().fails(75, "temporary.timeout", "KiB arrived in", "--timeout")


def test_a_server_that_sends_the_same_bytes_for_ever_ends(by_default, server):
    server.on(".tar.gz", cut)
    assert by_default().code == 75


def test_timeout_is_a_hard_limit_however_well_the_download_goes(install, server):
    server.on(".tar.gz", lambda handler, body: steady(1_000_000)(handler, body * 100))
    install("--timeout", "1.5").fails(75, "temporary.timeout", "within 1.5 s")


@pytest.mark.parametrize("fault", [stall, trickle_headers])
def test_the_deadline_fires(install, server, fault):
    server.on(".tar.gz", fault)
    result = install("--timeout", "1")
    assert result.code == 75 and "[temporary." in result.err


@pytest.mark.parametrize(
    "fault",
    [
        cut,
        stall,
        status(503),
        status(429),
        status(403, Retry_After=0),
        status(403, X_RateLimit_Remaining=0),
        status(503, Retry_After="soon"),
        status(503, X_RateLimit_Remaining=59, X_RateLimit_Reset=3600),
        status(429, X_RateLimit_Remaining=0, X_RateLimit_Reset="soon"),
        lambda handler, _: handler.connection.shutdown(socket.SHUT_RDWR),
    ],
)
def test_a_passing_fault_is_retried(install, server, fault):
    server.on(".tar.gz", fault, times=1)
    assert install("--timeout", "6").ok().err == ""
    assert len(server.requests) == 3


def test_retries_use_the_whole_time_at_random_intervals_and_say_so(install, server):
    times = []

    def down_for_ten_seconds(handler, body):
        times.append(time.monotonic())
        return handler.answer(503) if times[-1] < times[0] + 10 else handler.answer(200, body)

    server.on(MANIFEST, down_for_ten_seconds)
    notes = install().ok().err.splitlines()
    assert len(notes) == 1 and "503" in notes[0] and "Still trying" in notes[0]
    pauses = [round(later - earlier, 2) for earlier, later in pairwise(times)]
    assert 5 <= len(pauses) < 50 and len(set(pauses)) > 4


def test_a_transfer_that_is_always_cut_names_the_bytes(install, server, release):
    server.on(".tar.gz", cut)
    size = release.archive().stat().st_size
    message = f"got {size * 95 // 100} of {size} bytes"
    install("--timeout", "1").fails(75, "temporary.network", "cut short", message)


def test_a_closed_port_is_temporary(install):
    install("--timeout", "1", url="https://localhost:1").fails(75, "temporary.network", "refused")


@pytest.mark.parametrize(("ends", "exit_code"), [([None], 0), ([0, -1, None], 0), ([-1, -1], 65)])
def test_an_answer_with_no_length_is_taken_as_cut_until_it_repeats(
    install, server, ends, exit_code
):
    server.on(".tar.gz", servers.without_length(*ends))
    assert install().code == exit_code
    assert len(server.requests) == 1 + len(ends)


@pytest.mark.parametrize(
    "ends", [[0, 40, 40, -1, None, 90, None, None], [None] * 3], ids=["cut", "whole"]
)
def test_a_manifest_or_bundle_with_no_length_is_asked_for_until_it_is_whole(
    app, server, release, ends
):
    assert release.manifest.read_bytes()[-2:] == b"}\n" and release.bundle.read_bytes()[-1:] == b"}"
    server.on(".json", servers.without_length(*ends))
    app.install("--base-url", server.url).ok()
    assert len(server.requests) == len(ends) + 1


def test_a_manifest_that_is_always_cut_is_a_fault_of_the_network(install, server):
    server.on(".json", servers.without_length(*[40] * 1000))
    install("--timeout", "0.5").fails(75, "temporary.network", "cut short")


@pytest.mark.parametrize(
    ("name", "record", "share"),
    [
        (".json", b"\x17\3\3\0\x20" + bytes(32), 0),
        (".tar.gz", b"\x17\3\3\0\x20" + bytes(32), 0.5),
        (".tar.gz", b"\x17\3\3\xff\xff" + bytes(32), 0.5),
        (".json", b"\x55\x55\3\0\x20" + bytes(32), 0.5),
    ],
    ids=["before the headers", "its content", "its length", "its type and version"],
)
def test_a_corrupt_tls_record_is_retried(install, server, name, record, share):
    server.on(name, servers.bad_record(record, share), times=1)
    install().ok()
    assert len(server.requests) == 3


def test_a_corrupt_record_in_the_handshake_is_retried(install, server):
    flips = [1]
    with servers.Proxy({f"localhost:{server.port}": server.port}) as proxy:
        proxy.alter = lambda data: data[:-1] + bytes([data[-1] ^ (flips.pop() if flips else 0)])
        install(env={"HTTPS_PROXY": proxy.url, "NO_PROXY": None}).ok()
        assert len(proxy.requests) == 2


def test_a_chunked_answer_that_ends_properly_is_not_taken_as_cut(install, server):
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\njunk\r\n0\r\n\r\n"
    server.on(".tar.gz", lambda handler, _: handler.wfile.write(answer), times=1)
    install().fails(65, "archive.mismatch")
    install().ok()


@pytest.mark.parametrize(("code", "skew"), [(403, None), (429, YEAR), (503, -YEAR)])
def test_retry_after_is_obeyed_by_the_servers_clock(install, server, code, skew):
    not_before = []

    def busy(handler, body):
        if not_before:
            return handler.answer(200 if time.time() >= not_before[0] else 400, body)
        not_before.append(time.time() + 1)
        now = int(time.time()) + (skew or 0)
        handler.date_time_string = lambda: email.utils.formatdate(now, usegmt=True)
        return handler.answer(code, Retry_After=email.utils.formatdate(now + 1) if skew else 1)

    server.on(MANIFEST, busy)
    install().ok()


@pytest.mark.parametrize(
    ("code", "headers"),
    [
        (503, {"Retry_After": 3600}),
        (403, {"X_RateLimit_Remaining": 0, "X_RateLimit_Reset": NOON + 3600}),
        (429, {"X_RateLimit_Reset": 3600}),
        (429, {"Retry_After": 3600, "X_RateLimit_Remaining": 0, "X_RateLimit_Reset": NOON + 1}),
    ],
)
def test_a_wait_past_the_deadline_is_not_begun_and_the_error_says_so(
    install, server, code, headers
):
    def busy(handler, _):
        handler.date_time_string = lambda: email.utils.formatdate(NOON, usegmt=True)
        handler.answer(code, **headers)

    server.on(MANIFEST, busy)
    result = install().fails(75, "temporary.network", "wait of 3600 s", "s left", "--timeout 3720")
    assert "within" not in result.err and len(server.requests) == 1


def test_no_timeout_is_suggested_that_would_be_refused(install, server):
    server.on(MANIFEST, status(503, Retry_After=YEAR))
    assert "--timeout" not in install().fails(75, "temporary.network", f"{YEAR} s").err


def test_a_rate_limits_reset_is_waited_for(install, server):
    resets = []

    def limited(handler, body):
        if resets:
            return handler.answer(200 if time.time() >= resets[0] else 400, body)
        resets.append(int(time.time()) + 3)
        return handler.answer(403, X_RateLimit_Remaining=0, X_RateLimit_Reset=resets[0])

    server.on(MANIFEST, limited)
    install().ok()


def test_a_mirror_that_is_slow_to_answer_gets_more_time(install, server):
    server.on(".tar.gz", lambda handler, body: (time.sleep(2.2), handler.answer(200, body)))
    install("--timeout", "6").ok()
