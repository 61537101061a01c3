"""nginx on loopback, with TLS and a login, as a company's mirror."""

import contextlib
import socket
import subprocess

from support.app import eventually

USER, PASSWORD = "deploy", "s3cret-pass"


@contextlib.contextmanager
def nginx(program, work, folder, authority):
    """Yield the URL that serves `folder`, and the access log."""
    work.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    certificate, key = authority.issue("nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (work / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    (work / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {work}/pid;
        events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {work}/{kind};" for kind in kinds)}
            access_log {work}/access.log;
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
