"""The sample master as an engine, and a stand-in artisan whose workers need no Laravel."""

import json
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.app import eventually
from support.publisher import VERSION

PHP = "/usr/bin/php"
_HERE = Path(__file__).parent


def engine(version=VERSION):
    """Return the binary for `publisher.release`. sample_master.php says how it differs."""
    needs.linux()
    needs.program("setpriv")
    needs.program(PHP)
    if subprocess.run([PHP, "-r", "pcntl_errno(); posix_errno();"], capture_output=True).returncode:
        pytest.skip("needs PHP's pcntl and posix")
    first, second = ((_HERE / f"sample_master{part}.php").read_text() for part in ("_config", ""))
    source = first + second.removeprefix("<?php").replace("@VERSION", version)
    return f"#!{PHP}\n{source}".encode()


def give_artisan(app, pool=None, **changes):
    """`changes` go into the configuration that artisan prints, and `pool` into its one pool.

    sample_master_artisan.php lists the changes that are for artisan itself.
    """
    supervisors = {"default": pool or {}}
    app.write("artisan.json", json.dumps({"supervisors": supervisors} | changes, default=str))
    app.write("artisan", (_HERE / "sample_master_artisan.php").read_bytes())


def make_workers_exit(app, code):
    """This release's workers exit as they boot: 0 is a recycle, anything else a crash."""
    app.write("workers-exit", str(code))


def start_job(app):
    """Return once a worker is in the middle of a job, which lasts until `finish_job`."""
    app.write("storage/job", "")
    eventually((app.path / "storage/job.running").exists)


def finish_job(app):
    (app.path / "storage/job.running").unlink()
