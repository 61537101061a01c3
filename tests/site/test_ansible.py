"""The tasks of docs/deploy-ansible.md, under real ansible-core."""

import re

import yaml

from support.app import SCRIPTS, finish
from support.recipes import ORIGIN, RECORD_WHO_RUNS_BIN_QUEEN, GitPull, without_error

ENGINE, RESTART = "Install Queen's engine", "Restart the workers"
COPY, SERVICE = "Give root its own queen", "Install the workers' service"
RECORD = "Record what the workers have"


class Ansible(GitPull):
    """The play has only the page's tasks. The test checks out the code before it."""

    page = "deploy-ansible.md"

    def deploy(self, options=""):
        # The developer's repository stands in for the app on the controller.
        tasks = yaml.safe_load(self.example("deploy").replace("../shop", ORIGIN))
        play = {"hosts": "all", "become": True, "gather_facts": False, "tasks": tasks}
        play["environment"] = {name: str(value) for name, value in self.host.env.items()}
        self.host.write("/srv/play.yml", yaml.safe_dump([play]))
        env = {"ANSIBLE_HOME": "/tmp/ansible", "ANSIBLE_PIPELINING": 1, "LC_ALL": "C.UTF-8"}
        env["ANSIBLE_REMOTE_TMP"] = "/tmp/ansible-remote"
        local = "-i localhost, -c local -e ansible_python_interpreter=/usr/bin/python3"
        command = f"HOME=/tmp {SCRIPTS}/ansible-playbook {local} /srv/play.yml {options}"
        return self.host.start(command, env=env)


def changed(result):
    """Return the names of the page's tasks that reported a change."""
    return re.findall(r"^TASK \[([A-Z].*)\] \*+\nchanged:", without_error(result).out, re.M)


def test_only_a_run_that_changes_something_says_so(host, developer, full):
    site = Ansible(host, developer)
    host.write(f"{site.site}/.env", developer.dotenv("shop") + site.example("env").splitlines()[-1])
    site.sh("composer install").ok()

    assert changed(finish(site.deploy("--check"))) == [ENGINE, COPY]
    assert not host.path(f"{site.site}/vendor/queen-supervisor-bin").exists()
    assert not list(host.path("/etc/systemd/system").glob("queen*"))

    site.sh(f"php artisan config:cache; {RECORD_WHO_RUNS_BIN_QUEEN}").ok()

    def pull():
        developer.commit()
        site.sh("git pull").ok()

    assert changed(finish(site.deploy())) == [ENGINE, COPY, SERVICE, RECORD]
    site.run_job("first")
    running = site.status()["instance_id"]
    for options in ("", "--check") if full else ("",):
        assert "changed=0 " in finish(site.deploy(options)).ok().out
    assert site.status()["instance_id"] == running

    pull()
    assert changed(site.across("deploy", site.deploy)) == [RESTART, RECORD]

    host.sh("systemctl stop queen-supervisor").ok()
    if full:
        assert changed(finish(site.deploy("--check"))) == [SERVICE]
        assert host.sh("systemctl is-active queen-supervisor").out == "inactive\n"

        # After a restart that failed, going back to the earlier commit must restart them too.
        pull()
        assert "service.down" in finish(site.deploy()).out
        assert not host.path(f"{site.site}/storage/app/queen.sum").exists()

    host.sh("rm /etc/systemd/system/queen-supervisor.service; systemctl daemon-reload").ok()
    pull()
    assert changed(finish(site.deploy())) == [SERVICE, RECORD]
    site.run_job("after the service was lost")
    assert host.sh("ls /tmp/ran-as-*").out == "/tmp/ran-as-shop\n"
