"""Real TLS on loopback: an authority, a file server that can misbehave, and a proxy."""

import contextlib
import ipaddress
import os
import select
import socket
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ("localhost", "github.com", "store.example", "tuf-repo-cdn.sigstore.dev")


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=Test authority")
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        certificate = (
            self._builder(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.path = folder / "ca.pem"
        self.path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def issue(self, name, hosts=HOSTS, key_id=True, ahead=timedelta(0)):
        """Return the paths of a certificate and its key, issued by a clock that is `ahead`."""
        key = ec.generate_private_key(ec.SECP256R1())
        loopback = map(ipaddress.ip_address, ("127.0.0.1", "::1"))
        names = [*map(x509.DNSName, hosts), *map(x509.IPAddress, loopback)]
        builder = self._builder(x509.Name.from_rfc4514_string(f"CN={name}"), key, ahead)
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        if key_id:
            issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
            builder = builder.add_extension(issuer, critical=False)
        pem, paths = (
            serialization.Encoding.PEM,
            (self._folder / f"{name}.pem", self._folder / f"{name}.key"),
        )
        paths[0].write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        paths[1].write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return paths

    def context(self, *, client_certificates=False, **issue):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue("server", **issue))
        if client_certificates:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self.path)
        return context

    def _builder(self, subject, key, ahead=timedelta(0)):
        now = datetime.now(UTC) + ahead
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.server.get(self)

    def do_CONNECT(self):
        self.server.requests.append((self.path, self.headers))
        self.server.connect(self)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls, self.requests, self.port = tls, [], self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://localhost:{self.port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with connection:
                super().finish_request(connection, address)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def paths(self):
        return [path for path, _ in self.requests]


class FileServer(_Server):
    def __init__(self, folder, tls):
        self.folder, self._faults = folder, []
        super().__init__(tls)

    def on(self, part, behave, times=10_000):
        """Answer paths that hold `part` with `behave(handler, the file's bytes)`."""
        self._faults.append([part, behave, times])

    def get(self, handler):
        file = self.folder / urlsplit(handler.path).path.lstrip("/")
        body = file.read_bytes() if file.is_file() else None
        for fault in self._faults:
            if fault[0] in handler.path and fault[2]:
                fault[2] -= 1
                return fault[1](handler, body)
        return handler.answer(404) if body is None else handler.answer(200, body)


class Proxy(_Server):
    """Connects the hosts in `routes` to loopback ports, and refuses every other."""

    def __init__(self, routes, tls=None, login=None):
        self.routes, self.login = routes, login
        self.alter = bytes  # what becomes of the server's bytes
        super().__init__(tls)

    def connect(self, handler):
        handler.close_connection = True
        if self.login and handler.headers["Proxy-Authorization"] != self.login:
            return handler.answer(407)
        if handler.path not in self.routes:
            return handler.answer(403)
        with socket.create_connection(("127.0.0.1", self.routes[handler.path])) as upstream:
            handler.send_response(200)
            handler.end_headers()
            other = {handler.connection: upstream, upstream: handler.connection}
            while ready := select.select(list(other), [], [], 30)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(self.alter(data) if ready[0] is upstream else data)
        return None


def status(code, **headers):
    return lambda handler, _: handler.answer(code, **headers)


def redirect_to(base):
    return lambda handler, _: handler.answer(302, Location=base + handler.path)


def cut(handler, body):
    handler.answer(200, body[: len(body) * 95 // 100], Content_Length=len(body))
    handler.close_connection = True


def in_parts(size, **headers):
    """Take any range, whatever If-Range says, and cut each answer after `size` bytes."""

    def behave(handler, body):
        start = int((handler.headers["Range"] or "0").removeprefix("bytes=").rstrip("-"))
        span = {"Content_Range": f"bytes {start}-{len(body) - 1}/{len(body)}"} if start else {}
        part, length = body[start : start + size], len(body) - start
        handler.answer(206 if start else 200, part, Content_Length=length, **span, **headers)
        handler.close_connection = True

    return behave


def steady(rate, share=1):
    """Send this share of the file at `rate` bytes a second."""

    def behave(handler, body):
        handler.answer(200, Content_Length=len(body))
        handler.close_connection = True
        began, step = time.monotonic(), rate // 50
        for sent in range(0, int(len(body) * share), step):
            if handler.server.closing.wait(began + sent / rate - time.monotonic()):
                return
            handler.wfile.write(body[sent : sent + step])

    return behave


def without_length(*ends):
    """Answer as HTTP/1.0 does, cut at each of `ends` in turn."""
    remaining = iter(ends)

    def behave(handler, body):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body[: next(remaining)])
        handler.close_connection = True

    return behave


def bad_record(record, share):
    """Send this share of the answer, and then bytes past the TLS layer, as a faulty link would."""

    def behave(handler, body):
        if share:
            handler.answer(200, body[: int(len(body) * share)], Content_Length=len(body))
        os.write(handler.connection.fileno(), record)
        handler.close_connection = True

    return behave


def stall(handler, body):
    cut(handler, body)
    handler.server.closing.wait(60)


def trickle_headers(handler, _):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    while not handler.server.closing.wait(0.05):
        handler.wfile.write(b"x")


def endless(handler, _):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
    for _ in range(300):
        handler.wfile.write(bytes(1 << 20))
    handler.close_connection = True
