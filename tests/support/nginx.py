"""nginx on loopback, with TLS and a login, as a company's mirror."""

import contextlib
import socket
import subprocess

from support.app import eventually

USER, PASSWORD = "deploy", "s3cret-pass"


@contextlib.contextmanager
def nginx(program, work, folder, authority, requests_a_second=None):
    """Yield the URL that serves `folder`, and the access log."""
    work.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    certificate, key = authority.issue("nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    limit = f"limit_req_zone all zone=all:1m rate={requests_a_second}r/s; limit_req zone=all;"
    (work / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    (work / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {work}/pid;
        events {{ worker_connections 1024; }}
        http {{
            {" ".join(f"{kind}_temp_path {work}/{kind};" for kind in kinds)}
            access_log {work}/access.log;
            {limit if requests_a_second else ""}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                auth_basic mirror; auth_basic_user_file {work}/users;
                root {folder};
            }}
        }}""")
    with subprocess.Popen(
        [program, "-e", work / "error.log", "-c", work / "nginx.conf"]
    ) as process:
        try:
            eventually((work / "pid").exists)
            yield f"https://localhost:{port}", work / "access.log"
        finally:
            process.terminate()
