"""The tasks of docs/deploy-ansible.md, under real ansible-core."""

import re

import yaml

from support.app import SCRIPTS, finish
from support.recipes import ORIGIN, GitPull


class Ansible(GitPull):
    """The play checks out the code, and the page's tasks do the rest."""

    page = "deploy-ansible.md"

    def deploy(self, options=""):
        build = {"cmd": "composer install && php artisan config:cache", "chdir": self.site}
        own = [
            {"git": {"repo": ORIGIN, "dest": self.site}, "register": "code"},
            {"shell": build, "when": "code is changed"},
        ]
        tasks = [task | {"become_user": "shop"} for task in own] + yaml.safe_load(self.step(3))
        play = {"hosts": "all", "become": True, "gather_facts": False, "tasks": tasks}
        play["environment"] = {name: str(value) for name, value in self.host.env.items()}
        self.host.write("/srv/play.yml", yaml.safe_dump([play]))
        env = {"ANSIBLE_HOME": "/tmp/ansible", "ANSIBLE_PIPELINING": 1, "LC_ALL": "C.UTF-8"}
        local = "-i localhost, -c local -e ansible_python_interpreter=/usr/bin/python3"
        command = f"HOME=/tmp {SCRIPTS}/ansible-playbook {local} /srv/play.yml {options}"
        return self.host.start(command, env=env)


def changed(result):
    """Return the names of the page's tasks that reported a change."""
    return re.findall(r"^TASK \[([A-Z].*)\] \*+\nchanged:", result.ok().out, re.M)


def test_only_a_run_that_changes_something_says_so(host, developer):
    engine, service = "Install Queen's engine", "Install the workers' service"
    site = Ansible(host, developer)
    host.write(f"{site.site}/.env", developer.dotenv("shop") + site.step(2).splitlines()[-1])
    site.sh("composer install").ok()

    assert changed(finish(site.deploy("--check"))) == [engine]
    assert not host.path(f"{site.site}/vendor/queen-supervisor-bin").exists()
    assert not list(host.path("/etc/systemd/system").glob("queen*"))

    developer.commit()
    assert changed(finish(site.deploy())) == [engine, "Restart the workers", service]
    site.run_job("first")
    running = site.status()["instance_id"]
    assert "changed=0 " in finish(site.deploy()).ok().out
    assert "changed=0 " in finish(site.deploy("--check")).ok().out
    assert site.status()["instance_id"] == running

    developer.commit()
    site.sh("git pull").ok()  # As a play that failed after its checkout leaves it.
    assert changed(site.across("deploy", site.deploy)) == ["Restart the workers"]

    host.sh("systemctl stop queen-supervisor").ok()
    assert changed(finish(site.deploy("--check"))) == [service]
    assert host.sh("systemctl is-active queen-supervisor").out == "inactive\n"

    # After a restart that failed, going back to the earlier commit must restart the workers too.
    developer.commit()
    assert "service.down" in finish(site.deploy()).out
    assert not host.path(f"{site.site}/storage/app/queen.sum").exists()
