"""Which of a host's services run an app's master."""

import pytest

from support.app import SCRIPTS

FIND = """
import json, os, sys
from queen_installer.site.services import find
print(json.dumps([
    [s.manager, s.name, s.user, s.command.app, s.command.php, s.environment.get("APP_ENV")]
    for s in find(os.path.realpath(sys.argv[1])).ours
]))
"""
FORGE = """[program:daemon-7]
directory=/home/forge/shop/current
command=vendor/bin/queen-supervisor --php php8.3
process_name=%(program_name)s_%(process_num)02d
user=forge
"""


@pytest.fixture
def host(host):
    host.add_user("forge")
    host.write("/srv/find.py", FIND)
    sites = "for site in shop blog; do mkdir -p $site/releases/{1,2}; ln -s releases/1 $site/current; done"  # noqa: E501
    host.sh(sites, "forge", "/home/forge").ok()
    return host


def found(host, app):
    return host.sh(f"{SCRIPTS}/python /srv/find.py {app}", "www-data").ok().json


def test_each_release_finds_its_own_sites_program(host):
    host.write("/etc/supervisor/conf.d/daemon-7.conf", FORGE)
    host.write("/etc/supervisor/conf.d/broken.conf", "[program:queen\n")
    cron = "[program:cron]\ncommand=php /home/forge/shop/current/artisan schedule:work\n"
    host.write("/etc/supervisor/conf.d/cron.conf", cron)
    program = ["supervisord", "daemon-7", "forge", "/home/forge/shop/current", "php8.3", None]
    for release in ("current", "releases/2"):
        assert found(host, f"/home/forge/shop/{release}") == [program]
    assert found(host, "/home/forge/blog/current") == []


def test_apps_that_only_sit_side_by_side_are_not_one_app(host):
    host.sh("mkdir -p /srv/releases/{a,b} /home/forge/shop/releases/1/{api,admin}").ok()
    for name, app in (("a", "/srv/releases/a"), ("api", "/home/forge/shop/current/api")):
        program = f"[program:{name}]\ncommand=queen-supervisor\ndirectory={app}\n"
        host.write(f"/etc/supervisor/conf.d/{name}.conf", program)
        assert len(found(host, app)) == 1
    assert found(host, "/srv/releases/b") == found(host, "/home/forge/shop/current/admin") == []


def test_a_program_that_names_a_deleted_release_is_still_the_apps(host):
    host.write("/etc/supervisor/conf.d/daemon-7.conf", FORGE.replace("current", "releases/0"))
    assert len(found(host, "/home/forge/shop/current")) == 1


def test_a_template_with_drop_ins(host):
    units = "/etc/systemd/system"
    host.write(
        f"{units}/workers@.service",
        "[Service]\nExecStart=/bin/sh -c 'cd /home/forge/%i/current && exec queen-supervisor'\n"
        "[Install]\nWantedBy=multi-user.target\n",
    )
    host.write(f"{units}/workers@.service.d/a.conf", "[Service]\nUser=nobody\n")
    host.write(f"{units}/workers@blog.service.d/b.conf", "[Service]\nUser=forge\n")
    host.write(f"{units}/service.d/all.conf", "[Service]\nEnvironment=APP_ENV=staging\n")
    host.sh("systemctl enable workers@blog").ok()
    assert found(host, "/home/forge/blog/current") == [
        ["systemd", "workers@blog", "forge", "/home/forge/blog/current", None, "staging"]
    ]


def test_another_user_cannot_pass_their_app_off_as_a_release(host):
    host.write("/etc/supervisor/conf.d/daemon-7.conf", FORGE)
    host.add_user("stranger")
    host.sh("mkdir shop/current/storage", "forge", "/home/forge").ok()
    link = "mkdir app; ln -s /home/forge/shop/current/storage app/"
    host.sh(link, "stranger", "/home/stranger").ok()
    assert found(host, "/home/stranger/app") == []
