"""A second master beside the first, with the app's own workers or with none."""

import json
import os

import pytest

from queen_installer.master.holder import all_visible
from queen_installer.master.operate import Master
from queen_installer.master.ready import Expectation, wait_until_ready
from queen_installer.site import preflight, second_master
from queen_installer.site.runner import AppFailed, Runner
from queen_installer.system.users import User
from support import sample_master
from support.sample_master import finish_job, give_artisan, start_job

SHARED = {"coordination": {"a": 1}, "remote_status": {"a": 1}, "event_driven": {}, "prefork": True}


@pytest.fixture
def runner(app):
    environ = {name: str(value) for name, value in app.env.items()}
    return Runner(str(app.path), User.of(os.geteuid()), sample_master.PHP, environ)


def test_it_runs_the_apps_workers_from_a_folder_in_the_first_ones(
    app, master_release, runner, stack
):
    give_artisan(app)
    app.install(*master_release.pinned).ok()
    first = stack.enter_context(app.start(app.service_launcher))
    stack.callback(first.kill)
    app.queen("supervisor", "status", "--check", "--wait").ok()
    app.queen("supervisor", "pause", "--wait").ok()
    master, log = Master(f"{app.state}/second"), app.path / "output"
    with log.open("wb") as file:
        output = {"stdout": file, "stderr": file}
        second = second_master.start(
            runner, str(app.service_launcher), master.state_dir, with_workers=True, **output
        )
    stack.enter_context(second)
    stack.callback(second.kill)
    holder = wait_until_ready(master, Expectation(str(app.path), 30, ())).ready.holder
    assert (holder.pid, holder.release) == (second.pid, str(app.path))
    visible = {each.pid for each in all_visible()}
    assert first.pid in visible and second.pid not in visible
    start_job(app)
    second.terminate()
    finish_job(app)
    assert second.wait(30) == 0 and first.poll() is None
    assert app.events() == ["job started", "job finished"] and "started" in log.read_text()


@pytest.mark.parametrize("with_workers", [True, False])
def test_only_one_with_workers_keeps_what_replicas_share(app, runner, with_workers):
    sample_master.engine()
    give_artisan(app, **SHARED)
    shows = app.write("shows", '#!/bin/sh\n"$2" "$4" queen:supervisor-config --for-engine')
    shows.chmod(0o755)
    with second_master.start(
        runner, str(shows), "/else where", with_workers=with_workers
    ) as engine:
        given = json.load(engine.stdout)
    assert given["state_directory"] == "/else where"
    assert given.keys() & SHARED.keys() == (SHARED.keys() if with_workers else set())
    assert given["php_binary"].endswith("/true") != with_workers


@pytest.mark.parametrize(
    ("script", "words"), [("echo no room >&2", "no room"), ("exec yes >&2", "printed too much")]
)
def test_an_engine_that_never_asks_the_broker_is_no_answer(app, runner, script, words):
    engine = app.write("engine", f"#!/bin/sh\n{script}")
    engine.chmod(0o755)
    with pytest.raises(AppFailed, match=words):
        preflight.brokers_silence(runner, str(engine))
