"""A host that has the committed files and Python 3.10, and nothing else of ours."""

import shutil

import pytest

from support import laravel, needs, sample_master
from support.host import Host
from support.nginx import PASSWORD, USER, nginx
from support.source import commit_all


@pytest.fixture
def host(work, stack, app):
    host = Host(work, stack)
    host.path("/usr/local/bin/queen").unlink()
    ask = "import os, sys; print(sys.base_prefix); print(os.path.realpath(sys.executable))"
    prefix, python = app.run(needs.python("3.10"), "-c", ask).ok().out.splitlines()
    if prefix != "/usr":  # The host sees little of this machine but /usr and the test's folder.
        app.run("cp", "-a", "--reflink=auto", prefix, work / "python").ok()
        python = python.replace(prefix, str(work / "python"))
        host.write("/srv/python3", f'#!/bin/sh\nexec {python} "$@"\n')
        host.sh("chmod 755 /srv/python3; mount --bind /srv/python3 /usr/bin/python3").ok()
    assert host.sh("python3 -V; /usr/bin/python3 -V").out.count("Python 3.10.") == 2
    assert host.sh("command -v queen || python3 -c 'import queen_installer' 2>&1").code
    return host


def test_it_sets_up_deploys_probes_and_runs_doctor(host, app, publisher, authority, work, stack):
    release = publisher.release(binary=sample_master.engine())
    shutil.rmtree(app.path)
    laravel.checkout(app.path)
    app.queen("init", *release.signed).ok()
    commit_all(app, app.path)
    inside = app.write("../nginx-inside", f'#!/bin/sh\nexec nsenter -t {host._pid} -n nginx "$@"\n')
    inside.chmod(0o755)
    url, log = stack.enter_context(nginx(inside, work / "nginx", release.path, authority))

    host.add_user("deploy", sudo=True)
    host.write("/home/deploy/.netrc", f"machine localhost login {USER} password {PASSWORD}\n")
    host.write("/home/deploy/.gitconfig", "[safe]\ndirectory = *\n")
    state = "QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-supervisor"
    host.write("/srv/shop/shared/.env", f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={url}\n{state}\n")
    host.sh("chown -R deploy: /srv/shop /home/deploy").ok()
    host.env["QUEEN_SUPERVISOR_CA_BUNDLE"] = authority.path

    def deploy(script):
        return host.sh(script, "deploy", "/srv/shop").ok()

    def check_out(number):
        return f"""
            git clone --quiet {app.path} releases/{number}; cd releases/{number}
            [ -e ../../shared/storage ] || cp -r storage ../../shared/
            rm -r storage; ln -s ../../shared/storage ../../shared/.env .
            composer install --no-dev
            bin/queen supervisor-install
            ln -sfn releases/{number} ../../current; cd ../../current
        """

    jobs = laravel.Jobs(host.path("/srv/shop/shared/storage"))
    deploy(f"{check_out(1)} sudo bin/queen service systemd --install --user deploy")
    assert [line.split()[6] for line in log.read_text().splitlines()] == [
        f"/{release.archive().name}"
    ]
    deploy("php current/artisan job:push first")
    assert jobs.finished("first")["release"] == "/srv/shop/releases/1"

    deploy(f"{check_out(2)} bin/queen supervisor restart")
    deploy("php current/artisan job:push second")
    assert jobs.finished("second")["release"] == "/srv/shop/releases/2"
    for words in ("supervisor status --check", "doctor", "verify --running", "list", "prune"):
        deploy(f"cd current; bin/queen {words}")
    deploy("cd current; sudo bin/queen doctor")
    assert "not proved" in deploy("cd current; bin/queen verify").out
