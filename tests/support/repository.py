"""An app in a git repository, and each way in which git hands it to a host."""

import io
import shutil
import subprocess
import tarfile

from support import needs

FILES = ("queen-supervisor.lock", "bin/queen")
_SETTINGS = ("user.name=test", "user.email=test@example.test", "protocol.file.allow=always")
# A host may have a filter that CI lacks, as with git-lfs, and other line endings.
_HOST = ("-c", "filter.other.smudge=tr 0-8 1-9", "-c", "core.autocrlf=true")


def git(folder, *words, check=True):
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = [needs.program("git"), "-C", folder, "-c", "core.compression=0", *settings, *words]
    env = {"PATH": needs.SEARCH_PATH}
    return subprocess.run(command, env=env, capture_output=True, check=check).stdout


def commit(folder):
    """Commit the files as they are, for nothing makes an author's git obey the attributes."""
    git(folder, "init")
    raw = folder / ".git/info/attributes"
    raw.parent.mkdir(exist_ok=True)
    raw.write_text("* -text !eol !ident !filter !working-tree-encoding\n")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Test")
    raw.unlink()


def make_submodule(top, path, home):
    shutil.move(top / path, home)
    commit(home)
    git(top, "init")
    git(top, "submodule", "add", home, path)


def clone(top, to, *options, host=False):
    git(top, *(_HOST if host else ()), "clone", *options, ".", to)
    return to


def deliveries(top, app, scratch):
    """Yield each way's name and what it gives for FILES. `app` is a folder's name, or "."."""
    for way, options in (("checkout", ()), ("recursive clone", ("--recurse-submodules",))):
        yield way, files_in(clone(top, scratch / way, *options, host=True) / app)
    bare = clone(top, scratch / "bare", "--bare")
    for tree, prefix in {"HEAD": f"{app}/", f"HEAD:{app}".rstrip("."): ""}.items():
        with tarfile.open(fileobj=io.BytesIO(git(bare, *_HOST, "archive", tree))) as tar:
            found = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
        names = (f"{prefix}{name}".removeprefix("./") for name in FILES)
        yield f"archive of {tree}", _alike(*map(found.get, names))


def files_in(app):
    return _alike(*((app / name).read_bytes() if (app / name).exists() else None for name in FILES))


def _alike(lock, program):
    return lock and lock.replace(b"\r\n", b"\n"), program
