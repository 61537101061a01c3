"""Ask git whether a clone or an archive would hand a host the very files that were checked.

Git only lists its index and looks up attributes, and gets no chance to run another program.
"""

from __future__ import annotations

import os
from itertools import pairwise
from pathlib import Path

from queen_installer.system import child
from queen_manifests import limits
from queen_manifests.errors import FileSystemError, NoVerifier, quoted

_SECONDS, _MOST_OUTPUT = 60, 16 * limits.MIB
_COMMIT_IT = "Remove it, or commit the real files in its place."
# `ident` and `export-subst` change only a placeholder, which neither file may have.
_HARMFUL = ("export-ignore", "filter", "working-tree-encoding")
_LINE_ENDINGS = ("text", "crlf", "eol")
_SETTINGS = ("core.fsmonitor=", "core.ignoreCase=false", f"core.attributesFile={os.devnull}")
# With no protocol allowed, a partial clone cannot start ssh or a helper to fetch what it lacks.
_ENVIRON = {"GIT_ALLOW_PROTOCOL": "", "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def require_no_symlink(*paths: str) -> None:
    for path in filter(os.path.islink, paths):
        raise _altered(f"{path} is a symlink", _COMMIT_IT)


def require_delivered(app: Path, lock: Path, program: Path) -> None:
    """Refuse what git would change or leave out. Outside a repository, only a trace can tell."""
    tops, folder = _repositories(app), program.parent
    is_empty = not tops and folder.is_dir() and not any(folder.iterdir())
    if is_empty or os.path.lexists(folder / ".git"):
        raise _altered(f"{folder} looks like a git submodule", _COMMIT_IT)
    if not tops:
        return
    here = _repositories(Path.cwd())  # An app is a submodule only when seen from outside it.
    for inner, outer in pairwise(tops):
        if outer in here and inner not in here:
            _require_plain(outer, inner)
    _require_plain(tops[0], lock, folder, program)
    files = [path for path in (lock, program) if path.exists()]
    _require_no_attribute(tops[0], tops[0], files, cached=True)
    # The next commit may have these. And in an archive of the app alone, its folder is the top.
    for root in dict.fromkeys((tops[0], app)):
        _require_no_attribute(tops[0], root, files, cached=False)


def _repositories(path: Path) -> list[Path]:
    """Return those around `path`, nearest first. Git's own search can be led to committed files."""
    return [folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")]


def _require_plain(top: Path, *paths: Path) -> None:
    """Ignore case, because on macOS `bin/Queen` can be checked out over `bin/queen`."""
    names = {str(path.relative_to(top)).lower(): path for path in paths}
    patterns = [f":(icase,literal){path.relative_to(top)}" for path in paths]
    for entry in _git(top, top, "ls-files", "-z", "--stage", "--", *patterns):
        mode, name = entry[:6], entry.partition("\t")[2]
        if not (path := names.get(name.lower())):
            continue
        if mode not in ("100644", "100755"):
            raise _altered(f"{path} is a submodule or a symlink in git", _COMMIT_IT)
        if top / name != path or not path.exists():
            fault = f"git has {quoted(name)}, which is missing here or differs from {path} in case"
            raise _altered(fault, "Check it out under the right name, or remove it from git.")


def _require_no_attribute(top: Path, root: Path, files: list[Path], cached: bool) -> None:
    names = [path.relative_to(root) for path in files]
    folders = {f"{folder}/" for name in names for folder in name.parents[:-1]}
    options = ["-z", *(["--cached"] if cached else []), *_HARMFUL, *_LINE_ENDINGS]
    words = _git(top, root, "check-attr", *options, "--", *map(str, [*names, *folders]))
    found = {(n, key): value for n, key, value in zip(*[iter(words)] * 3, strict=True)}
    for (name, key), value in found.items():
        harmful = ["export-ignore"] if name in folders else [*_HARMFUL]
        if name.endswith("bin/queen") and found[name, "text"] not in ("unset", "auto"):
            harmful += _LINE_ENDINGS
        if key in harmful and value not in ("unset", "unspecified"):
            hint = f"In .gitattributes, remove it or give this path `!{key}`. Stage that change."
            raise _altered(f"{root / name} has the git attribute {key}", hint)


def _git(top: Path, root: Path, *words: str) -> list[str]:
    """Return git's fields. A warning fails too, as another git may obey the line that it skips."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = ["git", f"--git-dir={top / '.git'}", f"--work-tree={root}", *settings, *words]
    folders = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))  # "." would be the app.
    environ = _ENVIRON | {"PATH": folders or os.defpath}
    if words[0] == "check-attr" and "--cached" not in words:
        environ["GIT_INDEX_FILE"] = ""  # or git would fall back on it
    elif "GIT_INDEX_FILE" in os.environ and _repositories(Path.cwd())[:1] == [top]:
        environ["GIT_INDEX_FILE"] = os.environ["GIT_INDEX_FILE"]  # A hook sees the coming commit.
    try:
        process = child.start(command, str(root), environ)
        out, err = child.finish(process, _SECONDS, _MOST_OUTPUT)
        if not (process.returncode or err):
            return os.fsdecode(out).split("\0")[:-1]
        reason = f"says {quoted(os.fsdecode(err).strip())}"
    except (OSError, child.Overran) as error:
        reason = f"could not be run to its end: {error}"
    message = f"cannot tell what a host would get from the repository {top}, because git {reason}"
    raise NoVerifier("unavailable.verifier", message, "Install git, or correct what it names.")


def _altered(fault: str, hint: str) -> FileSystemError:
    message = f"{fault}, so a host may not get the files that were checked here"
    return FileSystemError("filesystem.not_real", message, hint)
