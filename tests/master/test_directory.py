"""Our verdict on a state directory is the engine's, and each fix works with no root."""

import os
import pwd
import subprocess

import pytest

from queen_installer.gate.child import Child
from queen_installer.master import directory
from queen_installer.system.reporter import SILENT
from queen_installer.system.users import User
from support import needs
from support import sample_master_recordings as recordings
from support.sample_master import give_artisan

OURS = "install -d -m700 -o www-data s"
# Beyond the recordings. The engine's source refuses each, and so does the sample master.
MORE = {
    "after chmod -R": (f"{OURS}; cd s; touch control.lock status.json; chmod -R 775 .", "s"),
    "link in a circle": ("ln -s a b; ln -s b a", "a/s"),
    "two parents missing": ("true", "a/b/s"),
    "root's setgid parent": ("install -d -m2755 p", "p/s"),
    "a folder for other things": ("install -d -o www-data s; touch s/photo.jpg", "s"),
    "a shared temporary folder": ("install -d -m1777 s", "s"),
    "another user's master": ("install -d -m700 -o nobody s; touch s/status.json", "s"),
    "root's master": ("install -d -m700 s; touch s/status.json", "s"),
    "a read-only lock": (f"{OURS}; install -m400 -o www-data /dev/null s/supervisor.lock", "s"),
    "a folder as a lock": (f"{OURS}; mkdir s/control.lock", "s"),
    "a folder as a control": (f"{OURS}; mkdir s/control.json", "s"),
    "an awkward name": ("true", "a b'$(x) ?/s"),
}
CASES = recordings.cases("engine/state-directory-cases.json") + [
    pytest.param(
        {"setup": setup, "cwd": "@", "state_directory": f"@/{path}", "user": "www-data"}, id=name
    )
    for name, (setup, path) in MORE.items()
]


def flaws(path, user):
    """Ask as that user, as the product does."""
    child = Child(
        lambda _: {"flaws": directory.flaws(path, user)}, user if os.geteuid() == 0 else None
    )
    return [directory.Flaw(*each) for each in child.result(dict, SILENT)["flaws"]]


def owners_and_modes(folder):
    return {path: (path.lstat().st_uid, path.lstat().st_mode) for path in folder.rglob("*")}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_is_the_engines_and_a_fix_starts_a_master(app, run_master, work, case):
    path, entry = recordings.make_state_directory(case, work)
    user, before = User.of(entry.pw_uid), owners_and_modes(work)
    found = flaws(path, user)
    assert (not found) == case.get("started", False)
    if not (found and all(flaw.command for flaw in found)):
        return  # tests/site has the fixes that move it.

    for flaw in found:
        app.run(*flaw.command, user=user.uid).ok()
    assert flaws(path, user) == []
    after = owners_and_modes(work)
    changed = [each for each in before if before[each] != after.get(each)]
    assert all(each.is_relative_to(path) for each in changed)
    give_artisan(app, state_directory=path)
    assert any("started default:" in line for line in run_master(app, user=user.uid).stderr)


def test_an_acl_that_lets_the_user_in_or_keeps_them_out_counts(work):
    needs.root()
    user, setfacl = User.of(pwd.getpwnam("www-data").pw_uid), needs.program("setfacl")
    subprocess.run(["sh", "-ec", f"install -d -m700 p; cd p; {OURS}"], cwd=work, check=True)
    for access, reason in (("x", None), ("-", "may not enter"), ("rwx", "through an ACL")):
        subprocess.run([setfacl, "-m", f"u:www-data:{access}", work / "p"], check=True)
        found = flaws(f"{work}/p/s", user)
        assert reason in found[0].reason if reason else not found
