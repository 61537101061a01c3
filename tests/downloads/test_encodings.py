"""We ask for no Content-Encoding, and some servers send one anyway."""

import gzip
import zlib

import pytest

from support.publisher import MANIFEST


def encoded(label, encode=bytes):
    return lambda handler, body: handler.answer(200, encode(body), Content_Encoding=label)


@pytest.mark.parametrize("label", ["gzip", "aws-chunked"])
def test_files_that_are_only_labelled_install(install, server, label):
    server.on("/", encoded(label))
    install().ok()
    assert {headers["Accept-Encoding"] for _, headers in server.requests} == {"identity"}


def test_a_gzipped_manifest_with_no_length_that_is_cut_is_asked_for_again(install, server):
    ends = iter([-9, None, None])

    def behave(handler, body):
        head = b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
        handler.wfile.write(head + gzip.compress(body)[: next(ends)])
        handler.close_connection = True

    server.on(MANIFEST, behave)
    install().ok()


def test_a_gzipped_manifest_and_bundle_install_and_are_kept_as_they_were_signed(
    app, server, release
):
    server.on(".json", encoded("gzip", gzip.compress))
    app.install("--base-url", server.url).ok()
    for file in (release.manifest, release.bundle):
        assert (app.folder() / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("fault", "exit_code", "code", "words"),
    [
        (encoded("deflate", zlib.compress), 69, "unavailable.http", "Content-Encoding 'deflate'"),
        (encoded("gzip", lambda body: gzip.compress(body)[:-20]), 69, "unavailable.http", "gzip"),
        (encoded("gzip", lambda _: gzip.compress(b"<html>")), 69, "unavailable.web_page", "login"),
        (encoded("gzip", lambda _: gzip.compress(bytes(2**24))), 65, "manifest.too_large", "limit"),
    ],
    ids=["another encoding", "cut short", "a web page", "past the limit"],
)
def test_a_manifest_that_cannot_be_decoded_is_named(install, server, fault, exit_code, code, words):
    server.on(MANIFEST, fault)
    install().fails(exit_code, code, words)


@pytest.mark.parametrize(("label", "is_named"), [("gzip", True), ("Identity", False)])
def test_an_archive_that_was_compressed_again_names_the_encoding(install, server, label, is_named):
    server.on(".tar.gz", encoded(label, gzip.compress))
    assert ("Content-Encoding" in install().fails(65, "archive.mismatch").err) == is_named
