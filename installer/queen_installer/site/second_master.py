"""Start the engine beside the service's master, with a state directory of its own.

The engine gets its configuration by running `PHP ARTISAN queen:supervisor-config --for-engine`.
We put a filter in artisan's place, so the credentials in that pass through pipes alone.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

from queen_installer.master.holder import SECOND_MASTERS_PHP
from queen_installer.site.runner import Runner

# Output that is no JSON object is not passed on. Given a program to start in place of each worker,
# it also drops what would take a share of the real workers, publish a status or boot the app.
_FILTER = (
    "$c = json_decode(stream_get_contents(STDIN)); is_object($c) or exit(1);"
    " $c->state_directory = $argv[1];"
    " if (isset($argv[2])) { $c->php_binary = $argv[2];"
    " unset($c->coordination, $c->remote_status, $c->prefork, $c->event_driven); }"
    " echo json_encode($c, JSON_PRESERVE_ZERO_FRACTION);"
)


def start(
    runner: Runner,
    launcher: str,
    state_dir: str,
    *,
    with_workers: bool,
    pass_fds: Sequence[int] = (),
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Start a master with the app's own configuration. It gets SIGTERM when this process ends.

    The engine makes `state_dir`, whose parent must exist. `options` are those of `Runner.start`,
    such as `stdout`, `stderr` and `umask`.
    """
    no_worker = [] if with_workers else [shutil.which("true", path=os.defpath) or "/bin/true"]
    export = shlex.join([runner.php, os.path.join(runner.folder, "artisan")])
    redirect = shlex.join([runner.php, "-r", _FILTER, state_dir, *no_worker])
    # It has no name, so nobody can replace it and nothing is left of it. /dev/fd is no release
    # either, so the master's release is told by its working directory.
    with tempfile.TemporaryFile(dir="/tmp") as script:
        script.write(os.fsencode(f'{export} "$@" | {redirect}\n'))
        script.seek(0)
        os.fchmod(fd := script.fileno(), 0o444)
        command = [launcher, "--php", SECOND_MASTERS_PHP, "--artisan", f"/dev/fd/{fd}"]
        return runner.start(command, stops_with_us=True, pass_fds=[fd, *pass_fds], **options)
