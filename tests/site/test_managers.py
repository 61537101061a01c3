"""Jobs under our definitions, with real systemd and supervisord."""

import shlex

import pytest

from queen_installer.site.managers.systemd import environment_files
from support import needs
from support.app import eventually, finish, flip_a_byte
from support.recipes import Forge, GitPull

AWKWARD = "a b%n $HOME ${X} 'q' \"d\" \\x ;c #h"
# Each is true in the user's shell.
ORDINARY = """
$done = fn ($work) => (bool) rescue($work, false, false);
return array_map($done, [
    'sqlite' => fn () => app('db')->statement('create table t (a)'),
    'rename' => fn () => touch($f = storage_path('app/f')) && link($f, base_path('uploads/f')),
    'media' => fn () => touch('/srv/media/f'),
    'home' => fn () => getenv('HOME') === posix_getpwuid(posix_geteuid())['dir']
        && touch(getenv('HOME').'/f'),
    'setgid' => fn () => mkdir($d = storage_path('app/d')) && chmod($d, 02775),
    'socket' => fn () => file_exists('/tmp/mysql.sock'),
    'child' => fn () => exec('echo child') === 'child' && preg_match('/(a|b)+c/', 'abc'),
    'launcher' => fn () => touch(base_path('vendor/bin/queen-supervisor-launcher')),
]);
"""


@pytest.mark.parametrize(
    ("options", "denied"),
    [
        ("systemd", []),
        ("supervisord", []),
        ("systemd --writable /srv/media", ["home", "setgid", "socket", "launcher"]),
    ],
)
def test_jobs_behave_as_in_a_shell_unless_hardened(host, developer, options, denied):
    site = Forge(host, developer, names_state=True)
    host.sh("install -d -o forge /srv/media /srv/data; touch /tmp/mysql.sock").ok()
    site.sh(
        "mkdir database ../../uploads; touch /srv/data/database.sqlite; php artisan config:clear\n"
        "ln -s ../../uploads .; ln -s / storage/app/everything\n"
        "queen supervisor-install"
    ).ok()
    site.sh("ln -s /srv/data/database.sqlite database", "root").ok()
    host.sh(f"chgrp www-data {site.shared}/storage").ok()
    assert (
        " as forge." in site.sh(f"queen service {options} --install --user forge", "root").ok().err
    )
    results = site.run_job("ordinary", ORDINARY)["result"]
    assert [name for name, worked in results.items() if not worked] == denied

    # Workers outlive a switch of `current`, and then write in the new release.
    site.sh("cp -a ../1 ../2; ln -sfn releases/2 ../../current; php artisan queue:restart").ok()
    assert site.run_job("new", f"return touch('{site.live}/bootstrap/cache/f');")["result"]


@pytest.mark.parametrize("manager", ["systemd", *needs.in_full("supervisord")])
def test_an_awkward_path_a_terminate_and_a_changed_engine(host, developer, manager):
    site = GitPull(host, developer)
    site.sh("composer install; queen supervisor-install").ok()
    site.live, site.manager = f"/srv/{AWKWARD}", manager
    host.sh(f"mv /srv/shop {shlex.quote(site.live)}; ln -s {shlex.quote(AWKWARD)} /srv/shop").ok()
    host.start_supervisord()
    site.sh(f"queen service {manager} --install --user {site.worker}", "root").ok()
    first = site.status()["instance_id"]
    site.sh("queen supervisor terminate --wait; queen supervisor status --check --wait").ok()
    assert site.status()["instance_id"] != first
    site.sh("queen doctor", "root").ok()

    finish(site.control("stop")).ok()
    flip_a_byte(next(host.path(site.live).glob("vendor/queen-supervisor-bin/*/*/queen-supervisor")))
    assert finish(site.control("start")).code != 0


def test_redis_stops_first_without_our_ordering(host, site):
    """The shutdown of test_layouts.py would catch a unit that lacks it."""
    site.sh(f"queen service systemd --install --user {site.worker}", "root").ok()
    host.sh("systemctl stop drain-queen-supervisor").ok()
    assert "can stop before they do" in site.sh("queen doctor", "root").ok().out
    with site.job_in_flight("shutdown"):
        host.begin_shutdown()
        eventually(host.path("/var/lib/dump.rdb").exists)
    host.wait_until_down()
    host.path("/etc/systemd/system/multi-user.target.wants/queen-supervisor.service").unlink()
    host.boot()
    assert host.sh("redis-cli zcard shop:queues:default:reserved").out == "1\n"


@pytest.mark.parametrize("place", ["/run/queen", "/var/lib/queen", "/run/sites/shop/queen"])
def test_a_printed_unit_prepares_its_state_directory(host, developer, place):
    site = GitPull(host, developer)
    site.sh("composer install; queen supervisor-install").ok()
    unit = site.sh(f"queen service systemd --state-dir {place}", "root").ok()
    assert unit.err == ""
    host.write("/etc/systemd/system/printed.service", unit.out)
    host.sh("systemctl daemon-reload; systemctl start printed").ok()
    site.sh(f"queen supervisor status --check --wait --state-dir {place}").ok()


def test_an_environment_file_is_read_as_systemd_reads_it(host):
    data = (
        b"# K0=comment\n; K1=comment\n\n  K2 = inner  space \r\nK3=${K2}/x # not a comment\n"
        b'K4=\'single \\n\nK5=inside\'\nK6="a \\"b\\" \\$c \\d \\\nK7=inside"\n'
        b"K8=one\\\ntwo \\\\ 'q'\nK9='a' \"b\" c\nK10=\nK11=old\nK11=new\nexport K12=no\nK13\n"
    )
    host.path("/srv/file").write_bytes(data)
    host.write(
        "/etc/systemd/system/env.service",
        "[Service]\nType=oneshot\nEnvironmentFile=/srv/file\nExecStart=/usr/bin/env -0\n"
        "StandardOutput=file:/srv/out",
    )
    host.sh("systemctl start env").ok()
    pairs = [entry.split("=", 1) for entry in host.path("/srv/out").read_text().split("\0")[:-1]]
    theirs = {name: value for name, value in pairs if name.startswith("K")}
    assert len(theirs) == 8 and environment_files.parse(data) == theirs
