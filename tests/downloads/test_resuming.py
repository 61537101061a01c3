"""A download that is cut carries on where it can, and starts again where it must."""

import contextlib
import random
import select
import socket
import sys
import threading
from urllib.parse import urlsplit

import pytest

from support import needs
from support.nginx import PASSWORD, USER, nginx
from support.publisher import MANIFEST
from support.servers import cut, in_parts, redirect_to, status

PART = 100_000
DATE = "Tue, 01 Sep 2026 10:00:00 GMT"


def asked(server, header="Range"):
    return [headers[header] for path, headers in server.requests if ".tar.gz" in path]


def ranges_for(release):
    return [None, *(f"bytes={at}-" for at in range(PART, release.archive().stat().st_size, PART))]


@pytest.mark.parametrize(
    ("headers", "if_range"),
    [
        ({"ETag": '"a"', "Last_Modified": DATE}, '"a"'),
        ({"Last_Modified": DATE}, DATE),
        ({"ETag": 'W/"a"', "Last_Modified": DATE}, None),
        ({"ETag": '"caf\xc3\xa9"'}, '"caf\xc3\xa9"'),
        ({}, None),
    ],
)
def test_each_byte_is_fetched_once(app, install, server, release, headers, if_range):
    server.on(".tar.gz", in_parts(PART, **headers))
    install().ok()
    assert asked(server) == ranges_for(release) and len(asked(server)) > 2
    assert set(asked(server, "If-Range")[1:]) == {if_range}
    assert app.binary.read_bytes() == release.binary


def test_a_manifest_resumes_too(install, server):
    server.on(MANIFEST, in_parts(500))
    install().ok()
    assert server.requests[1][1]["Range"] == "bytes=500-"


def test_a_chunked_answer_resumes_and_a_short_range_is_continued(install, server, release):
    def short_range(handler, body):
        span = f"bytes {PART}-{2 * PART - 1}/{len(body)}"
        handler.answer(206, body[PART : 2 * PART], Content_Range=span)

    def chunked(handler, body):
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n" % len(body)
        handler.wfile.write(head + body[:PART])
        handler.close_connection = True

    server.on(".tar.gz", chunked, times=1)
    server.on(".tar.gz", short_range, times=1)
    server.on(".tar.gz", in_parts(PART))
    install().ok()
    assert asked(server) == ranges_for(release)


def test_a_busy_server_loses_no_bytes_and_a_signed_redirect_is_asked_for_again(
    install, server, serve, release
):
    store = serve(release.path)
    server.on(".tar.gz", redirect_to(store.url))
    store.on(".tar.gz", in_parts(PART), times=1)
    store.on(".tar.gz", status(503), times=1)
    store.on(".tar.gz", in_parts(2**30))
    install().ok()
    assert asked(server) == asked(store) == [None, f"bytes={PART}-", f"bytes={PART}-"]


def test_a_server_that_ignores_ranges_is_read_from_the_start(install, server):
    server.on(".tar.gz", in_parts(PART), times=1)
    install().ok()
    assert asked(server) == [None, f"bytes={PART}-"]


@pytest.mark.parametrize(
    "answer",
    [
        status(416),
        status(400),
        status(206),
        status(206, Content_Range="bytes 0-9/10"),
        status(206, Content_Range=f"bytes {PART}-{PART + 1}/{PART + 2}"),
        in_parts(2**30, ETag='"new"'),
        in_parts(2**30, Last_Modified=DATE.replace("10:", "11:")),
    ],
)
def test_a_range_that_does_not_fit_is_dropped_unread(install, server, answer):
    server.on(".tar.gz", in_parts(PART, ETag='"old"', Last_Modified=DATE), times=1)
    server.on(".tar.gz", answer, times=1)
    install().ok()
    assert asked(server) == [None, f"bytes={PART}-", None]


def test_a_file_that_changed_with_no_sign_of_it_is_fetched_again(install, server, release):
    server.on(".tar.gz", lambda h, body: in_parts(PART)(h, bytes(len(body))), times=1)
    server.on(".tar.gz", in_parts(PART))
    install().ok()
    assert asked(server) == 2 * ranges_for(release)


def test_the_digest_of_the_whole_file_decides(app, install, server, release):
    server.on(".tar.gz", lambda handler, body: in_parts(PART)(handler, body[:-1] + b"?"))
    install().fails(65, "archive.mismatch")
    assert asked(server) == 2 * ranges_for(release) and not app.binary.exists()


def test_a_size_that_only_a_range_states_is_held_to_the_limit(install, server):
    def endless_range(handler, _):
        span = f"Content-Range: bytes 500-{2**40 - 1}/{2**40}"
        handler.wfile.write(f"HTTP/1.0 206 Partial\r\n{span}\r\n\r\n".encode() + bytes(1 << 20))

    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1f4\r\n" + bytes(500) + b"!!"
    server.on(MANIFEST, lambda handler, _: handler.wfile.write(chunked), times=1)
    server.on(MANIFEST, endless_range)
    install().fails(65, "manifest.too_large")


def test_a_longer_first_attempt_leaves_nothing_in_the_kept_archive(app, install, server, release):
    server.on(".tar.gz", lambda handler, body: cut(handler, body * 2), times=1)
    install().ok()
    assert (app.folder() / release.archive().name).read_bytes() == release.archive().read_bytes()


@contextlib.contextmanager
def flaky_link(port, size):
    """Yield a port that relays to `port`, and drops each connection after `size` bytes."""

    def relay():
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                with near, socket.create_connection(("127.0.0.1", port)) as far:
                    left = size
                    while left > 0:
                        source = select.select([near, far], [], [])[0][0]
                        if not (data := source.recv(1 << 16)):
                            break
                        (far if source is near else near).sendall(data)
                        left -= len(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_nginx_behind_a_link_that_drops_every_4_mb_and_memory_stays_flat(
    app, publisher, authority, work, stack
):
    peak = (
        "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], "
        "os.environ), 0); print(usage.ru_maxrss); sys.exit(bool(status))"
    )
    mirror = nginx(needs.program("nginx"), work / "nginx", publisher.path, authority)
    url, log = stack.enter_context(mirror)
    port = stack.enter_context(flaky_link(urlsplit(url).port, 4_000_000))
    kib = []
    for size in (5_000_000, 30_000_000):
        binary = publisher.engine() + random.Random(0).randbytes(size)
        release = publisher.release(binary=binary, folder=str(size))
        base = f"https://{USER}:{PASSWORD}@localhost:{port}/{size}"
        options = ("--base-url", base, "--manifest-sha256", release.pin, "--force")
        result = app.install(*options, wrap=[sys.executable, "-IS", "-c", peak]).ok()
        kib.append(int(result.out.split()[-1]))
        assert app.binary.read_bytes() == binary
    statuses = [line.split()[8] for line in log.read_text().splitlines() if ".tar.gz" in line]
    assert statuses.count("200") == 2 and statuses.count("206") >= 8
    assert kib[1] - kib[0] < 5_000
