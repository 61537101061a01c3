"""Doctor knows whether the service manager would start the service again."""

from support.app import eventually, finish
from support.recipes import problems

PROGRAMS = "/etc/supervisor/conf.d"
INSTALL = "queen service supervisord --install --user shop"


def test_root_asks_supervisord_whether_it_would_start_and_whether_it_is_stopping(host, site):
    def said():
        findings = site.sh("queen doctor --json", "root").json["findings"]
        return " ".join(each["message"] for each in findings if each["status"] == "problem")

    host.write(f"{PROGRAMS}/other.conf", "[program:other]\ncommand=sleep 999\n")
    host.path(f"{PROGRAMS}/other.conf").chmod(0o600)
    host.start_supervisord()
    assert "other.conf cannot be read" in site.sh("queen supervisor restart --dry-run").ok().err

    site.sh(INSTALL, "root").ok()
    limit = host.sh("systemctl show --value -p TimeoutStopUSec supervisor").out
    assert limit == "1h 15s\n"
    for line, words in (("user=absent", "Invalid user name absent"), ("numprocs=x", "'x'")):
        host.write(f"{PROGRAMS}/other.conf", f"[program:other]\ncommand=sleep 999\n{line}\n")
        assert "supervisord will not start again" in (found := said()) and words in found

    slow = "command=sh -c 'trap \"\" TERM; until [ -e /srv/end ]; do sleep 0.1; done'"
    host.write(f"{PROGRAMS}/other.conf", f"[program:other]\n{slow}\nstopwaitsecs=100\n")
    ours = host.path(f"{PROGRAMS}/queen-supervisor.conf")
    ours.write_text("\ufeff" + (text := ours.read_text()))
    assert "no section headers" in said()
    ours.write_text(text)

    host.sh("supervisorctl update other").ok()
    restart = host.start("systemctl restart supervisor")
    eventually(lambda: site.status()["state"] == "stopped")
    assert "supervisord is stopping" in (found := said()) and "not loaded" not in found
    host.sh("touch /srv/end").ok()
    finish(restart).ok()


def test_a_unit_whose_log_has_lost_its_folder_is_objected_to(host, site):
    site.sh("queen service systemd --install --user shop", "root").ok()
    drop_in = "/etc/systemd/system/queen-supervisor.service.d/log.conf"
    host.write(drop_in, "[Service]\nStandardOutput=append:/var/log/shop/workers.log\n")
    host.sh("systemctl daemon-reload").ok()
    assert list(problems(site)) == ["unit.log"]
    host.sh("mkdir /var/log/shop").ok()
    assert problems(site) == {}
