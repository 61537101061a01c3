"""How a definition is read, and what doctor holds against it."""

import pytest

from queen_installer.master.timing import Timing
from queen_installer.site.managers import MANAGERS
from queen_installer.site.managers.systemd import syntax
from support import needs

TIMING = Timing("the app", 75, 256)
SYSTEMD = (
    "[Unit]\nAfter=redis.service\n[Service]\nExecStart=/app/queen-supervisor\nKillMode=mixed\n"
    "Restart=always\nRestartSec=2\n"
)
SUPERVISORD = (
    "[program:workers]\ncommand=/app/queen-supervisor\n"
    "autorestart=true\nstartretries=1000\nstopwaitsecs=90\n"
)
SYSTEMD_CASES = [
    ("", []),
    ("TimeoutStopSec = 1min 16s", []),
    ("TimeoutStopSec=75", ["deadline"]),
    ("TimeoutStopSec=5\nTimeoutStopSec=", []),
    ("TimeoutStopSec=infinity", []),
    ("TimeoutStopSec=0", []),
    ("TimeoutStopSec=200\nTimeoutSec=1m", ["deadline"]),
    ("TimeoutStopSec=90 # drain", ["deadline"]),
    ("TimeoutStopSec=1min \\\n# a comment\n  30s", []),
    ("; KillMode=process\n[Install]\nKillMode=process", []),
    ("KillMode=process", ["signal_mode"]),
    ("KillMode=", ["signal_mode"]),
    ("KillSignal=SIGINT", []),
    ("KillSignal=SIGKILL", ["signal_mode"]),
    ("SendSIGHUP=yes", ["signal_mode"]),
    ("ExecStart=\nExecStart=/bin/sh -c 'cd /app && queen-supervisor'", ["signal_mode"]),
    ("ExecStart=\nExecStart=/bin/sh -c 'exec queen-supervisor'", []),
    ("ExecStart=/usr/bin/env bash -c 'exec queen-supervisor | tee log'", ["signal_mode"]),
    ("WatchdogSec=30", ["type"]),
    ("Type=forking", ["type"]),
    ("Restart=on-failure", ["restart"]),
    ("RestartPreventExitStatus=70", ["restart"]),
    ("RestartSec=", ["gives_up"]),
    ("RestartSec=1\nStartLimitIntervalSec=0", ["gives_up"]),  # It is in the wrong section.
    ("RestartSec=1\nStartLimitInterval=0", []),
    ("RestartSec=1\n[Unit]\nStartLimitIntervalSec=0", []),
    ("[Unit]\nStartLimitIntervalSec=5min", ["gives_up"]),
    ("TasksMax=257", ["tasks"]),
    ("TasksMax=0.001%", ["tasks"]),
    ("TasksMax=1024", []),
    ("TasksMax=infinity", []),
]
SUPERVISORD_CASES = [
    ("", []),
    ("stopwaitsecs = 75 ; too short", ["deadline"]),
    ("stopwaitsecs: 3600", []),
    ("stopwaitsecs=%(ENV_STOP)s\ndirectory=%(ENV_APP)s", []),
    ("stopasgroup=Yes", []),
    ("killasgroup=false", []),
    ("stopsignal=QUIT", ["signal_mode"]),
    ("autorestart=unexpected", ["restart"]),
    ("autostart=false", ["restart"]),
    ("startretries=3", ["gives_up"]),
    ("startretries=3\nstartsecs=0", ["gives_up"]),  # A missing launcher still counts as a try.
    ("numprocs=8", ["numprocs"]),
]


def read(text):
    data = text.encode() if isinstance(text, str) else text
    return next(filter(None, (each.read("/etc/a", data) for each in MANAGERS.values())))[0]


def problems(text):
    service = read(text)
    codes = [each.code.removeprefix("unit.") for each in service.objections(TIMING) if each.code]
    return codes + ["signal_mode"] * service.command.leaves_a_shell


@pytest.mark.parametrize(
    ("text", "expected"),
    [(SYSTEMD + more, found) for more, found in SYSTEMD_CASES]
    + [(SUPERVISORD + more, found) for more, found in SUPERVISORD_CASES],
    ids=[more for more, _ in SYSTEMD_CASES + SUPERVISORD_CASES],
)
def test_each_fault_is_found_and_its_line_mends_it(text, expected):
    assert problems(text) == expected
    for objection in read(text).objections(TIMING):
        _, line, _, section, *_ = objection.fix.split()
        text += f"\n{section}\n{line.strip('`')}"
    assert list(read(text).objections(TIMING)) == []


def test_a_section_that_names_no_program_is_passed_over():
    assert problems(f"[program]\n{SUPERVISORD}") == []


def test_the_default_number_of_tries_gives_up():
    assert problems(SUPERVISORD.replace("startretries=1000\n", "")) == ["gives_up"]


@pytest.mark.parametrize("text", [SYSTEMD + "TimeoutStopSec=\\\n9", SUPERVISORD + "stopwaitsecs=9"])
def test_a_definition_reads_the_same_however_it_was_saved(text):
    assert problems("\ufeff" + text.replace("\n", "\r\n")) == problems(text) == ["deadline"]
    assert problems(text.replace("\n", "\r")) == ["deadline"]


@pytest.mark.parametrize(
    "data",
    [
        SYSTEMD.encode("utf-16"),
        SYSTEMD + "Environment=A=" + "a" * 2**14,
        SYSTEMD + "#" * 2**18,
        SUPERVISORD + "not a key",
        SUPERVISORD + "\n" * 4096,
    ],
    ids=range(5),
)
def test_what_cannot_be_read_is_refused(data):
    with pytest.raises(ValueError):
        read(data)


@pytest.mark.parametrize(
    ("lines", "app", "launcher"),
    [
        ("ExecStart=/q --php p --artisan /a/artisan", "/a", "/q"),
        ("WorkingDirectory=/a\nExecStart=/bin/php queen-supervisor", "/a", "queen-supervisor"),
        (
            "ExecStart=/bin/sh -c 'cd /queen-supervisor && exec ./q --php p --artisan ./artisan'",
            "/queen-supervisor",
            "/queen-supervisor/q",
        ),
        ("ExecStart=/bin/sh -c 'cd /a;queen-supervisor;exit'", "/a", "queen-supervisor"),
        ("ExecStart=/bin/php /a/artisan queen:supervise", "/a", None),
        ("WorkingDirectory=%h\nExecStart=queen-supervisor", None, "queen-supervisor"),
    ],
)
def test_what_a_unit_starts(lines, app, launcher):
    unit = read(f"[Service]\n{lines}").command
    assert (unit.runs_a_master, unit.app, unit.launcher) == (True, app, launcher)


@pytest.mark.parametrize("text", ["90", "1min30s", "2 h", "1.5m", "500ms 1s", "1 2"])
def test_time_spans_agree_with_systemd(app, text):
    told = app.run(needs.program("systemd-analyze"), "timespan", text).ok().out
    assert round(syntax.time_span(text) * 1e6) == int(told.splitlines()[1].split()[-1])


@pytest.mark.parametrize(
    "command",
    ["soketi start --config soketi.json", "rr --php php", "tail -f storage/queen-supervisor"],
)
def test_another_program_in_the_apps_folder_is_no_master(command):
    assert not read(f"[program:other]\ncommand={command}\ndirectory=/a").command.runs_a_master
