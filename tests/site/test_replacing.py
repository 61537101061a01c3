"""A new definition keeps every line of the old one that is not ours to manage, or refuses it."""

import pytest

from queen_installer.site.managers import MANAGERS
from queen_installer.site.managers.interface import Plan
from queen_manifests.errors import QueenError

START = "/srv/shop/vendor/bin/queen-supervisor"
UNIT = f"[Service]\nUser=shop\nWorkingDirectory=/srv/shop\nExecStart={START}\n"
PROGRAM = f"[program:mine]\ncommand={START}\ndirectory=/srv/shop\nuser=shop\n"


@pytest.fixture
def plan_over(work):
    def plan_over(text, drop_in="", **changes):
        (file := work / "mine.service").write_text(text)
        (work / "mine.service.d").mkdir(exist_ok=True)
        (work / "mine.service.d/a.conf").write_text(f"[Service]\n{drop_in}")
        existing, *_ = next(
            filter(None, (m.read(str(file), text.encode()) for m in MANAGERS.values()))
        )
        plan = Plan(
            *(
                "mine",
                "shop",
                "/srv/shop",
                f"{START}-launcher",
                "/usr/bin/python3",
                "/usr/bin/php",
                {},
            ),
            *((), (), "/var/lib/queen-shop", True, 75, None, ()),
            *(existing, (), True),
        )
        return MANAGERS[existing.manager], plan._replace(**changes)

    return plan_over


@pytest.fixture
def replaced(plan_over):
    """A second run must change nothing."""

    def replaced(text, drop_in="", **changes):
        manager, plan = plan_over(text, drop_in, **changes)
        plan.existing.require_own_file()
        new = manager.render(plan)
        assert manager.render(plan_over(new, state_dir=plan.state_dir)[1]) == new
        return new

    return replaced


def section_of(text, line):
    return [each for each in text.partition(f"\n{line}\n")[0].split("\n") if each[:1] == "["][-1]


@pytest.mark.parametrize(
    ("section", "line"),
    [
        *(("[Unit]", line) for line in ("OnFailure=alert@%n.service", "Requires=data.mount")),
        *(("[Unit]", line) for line in ("ConditionPathExists=/srv/on", "After=a.service")),
        *(("[Service]", line) for line in ("Group=www-data", "UMask=0002", "ProtectSystem=full")),
        ("[Service]", 'Environment="TOKEN=a b%i"'),
        ("[Service]", "EnvironmentFile=-/etc/shop"),
        ("[Service]", "ExecStartPre=/usr/bin/php --version"),
        ("[Service]", "StateDirectory=uploads"),
        ("[Service]", "ReadWritePaths=/srv/media"),
        ("[Install]", "WantedBy=shop.target"),
        ("[Install]", "Alias=workers.service"),
        ("[X-Ansible]", "Type=managed"),
    ],
)
@pytest.mark.parametrize("hardened", [None, True])
def test_a_units_other_lines_stay_in_their_section(replaced, section, line, hardened):
    new = replaced(f"{UNIT}{section}\n{line}\n", hardened=hardened)
    if hardened and line.startswith("ProtectSystem"):
        assert new.count("ProtectSystem") == 1 and line not in new
    else:
        assert f"\n{line}\n" in new and section_of(new, line) == section


def test_our_own_earlier_state_folder_is_dropped_and_another_is_kept(replaced):
    new = replaced(f"{UNIT}[Service]\nStateDirectory=queen-before uploads\n")
    assert "queen-before" not in new and "\nStateDirectory=uploads\n" in new


@pytest.mark.parametrize(
    "line",
    [
        *("KillSignal=SIGKILL", "RestartPreventExitStatus=0", "TimeoutSec=5", "Restart=no"),
        *("WatchdogSec=5", f"ExecStartPre={START} --version", "[Unit]\nAfter=multi-user.target"),
        "Environment=A=1\nEnvironment=",
    ],
)
def test_a_line_that_would_undo_ours_goes(replaced, line):
    assert replaced(f"{UNIT}{line}\n") == replaced(UNIT)


@pytest.mark.parametrize(
    "text", [f"{UNIT}Environment=A=1 B=2 C=3", f"{PROGRAM}environment=A=1,B=2,C=3"]
)
def test_a_variable_can_be_set_or_taken_out(replaced, text):
    new = replaced(text, variables={"A": "100%", "B": None}).replace('"', "")
    assert "A=100%%" in new and "B=" not in new and "C=3" in new


@pytest.mark.parametrize(
    ("text", "drop_in", "named"),
    [
        (UNIT, "User=other", "a.conf sets User"),
        (UNIT, "WorkingDirectory=/srv/shop", "a.conf sets WorkingDirectory"),
        (UNIT, f"ExecStart=\nExecStart={START}", "a.conf sets ExecStart"),
        (UNIT.replace("Start=", "Start=/usr/bin/env TOKEN=s3cret "), "", "has TOKEN,"),
        (UNIT.replace("Start=", "Start=/usr/bin/nice "), "", "has nice,"),
        (UNIT.replace(f"={START}", f"=/bin/sh -c '. /etc/keys; exec {START}'"), "", "has .,"),
        (UNIT.replace(f"={START}", f"=/bin/sh -c 'exec nice {START}'"), "", "has nice,"),
        (PROGRAM.replace("command=", "command=php -d memory_limit=1G "), "", "has -d,"),
        (f"{UNIT.rstrip()} --config /etc/queen.json", "", "has --config,"),
        (PROGRAM.replace("command=", "command=nice "), "", "has nice,"),
        (PROGRAM.replace("command=", "command=env A=%(ENV_A)s "), "", "has A,"),
        (f"{PROGRAM}[program:other]\ncommand=true\n", "", "defines other things"),
        (f"{PROGRAM}[group:all]\nprograms=mine\n", "", "is in the group all"),
    ],
    ids=range(13),
)
def test_what_cannot_be_kept_is_refused_by_name(replaced, text, drop_in, named):
    with pytest.raises(QueenError) as refused:
        replaced(text, drop_in)
    assert named in str(refused.value) and "s3cret" not in str(refused.value)


def test_lines_that_were_added_to_our_sandbox_stay(replaced):
    more = "SystemCallFilter=~@mount\nReadOnlyPaths=-/srv/archive\n"
    hardened = replaced(UNIT, hardened=True).replace("[Install]", f"{more}[Install]")
    assert more in replaced(hardened) and "SystemCallFilter=@system-service" in replaced(hardened)
    assert "Protect" not in replaced(hardened, hardened=False)


def test_no_command_of_a_unit_runs_as_root(replaced):
    """It would do so with the variables of a kept EnvironmentFile, such as LD_PRELOAD."""
    old = f"{UNIT}EnvironmentFile=/srv/shop/.env\nExecStartPre=+/usr/bin/install -d -m 00700 /a\n"
    assert "=+" not in replaced(old, state_dir="/srv/state")


def test_a_drop_in_may_repeat_the_user(replaced):
    assert replaced(UNIT, "User=shop\nNice=5") == replaced(UNIT)


def test_a_programs_other_keys_stay(replaced):
    lines = ["umask=002", "process_name=%(program_name)s_%(process_num)02d", "stdout_logfile=/a"]
    new = replaced("\n".join([PROGRAM, *lines, "numprocs=4", 'environment=A="%(ENV_A)s"']))
    assert {*lines, 'environment=A="%(ENV_A)s"'} <= {*new.split("\n")} and "numprocs" not in new
    assert "stdout_logfile=/var/log/queen-mine/master.log\n" in replaced(PROGRAM)


@pytest.mark.parametrize(
    ("lines", "is_as_planned"),
    [
        ("", True),
        ("stopwaitsecs=9000\nenvironment=APP_ENV=staging,PANEL=1", True),
        ("stopwaitsecs=3599", False),
        ("stopwaitsecs=long", False),
        ("environment=APP_ENV=production", False),
        ("user=other", False),
        ("directory=/srv/blog", False),
        (f"command={START}-launcher --php php9", False),
        (f"command={START} --php /usr/bin/php", False),
    ],
)
def test_a_pasted_program_must_say_what_was_asked_for(plan_over, lines, is_as_planned):
    text = f"{PROGRAM}command={START}-launcher --php /usr/bin/php\nstopwaitsecs=3600\n"
    text += f"environment=APP_ENV=staging\n{lines}"
    manager, plan = plan_over(text, variables={"APP_ENV": "staging"})
    assert manager.is_installed_as(plan) == is_as_planned
