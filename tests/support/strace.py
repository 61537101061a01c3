"""Find a command's file-system calls with strace, and make any one of them go wrong."""

import collections
import os
import re
from typing import NamedTuple

# These act on a descriptor alone and never reach a file system.
_NOT_ON_DISK = ("lseek", "ioctl", "fcntl", "execve")
# Only the text that these print, or read from /proc, names the folder.
_ONLY_NAMES_IT = re.compile(r'write\(1<|readlink(at)?\([^"]*"/proc/')


class Call(NamedTuple):
    name: str
    number: int  # strace counts the calls of each name on their own
    line: str

    @property
    def paths(self):
        """Return the paths that it names, each joined to the folder that it is relative to."""
        arguments = self.line.rpartition(" = ")[0]
        found = re.findall(r'\d+<(/[^>]*)>(?:, "([^"]*)")?', arguments)
        if self.name == "write":
            return [found[0][0]]
        return [f"{folder}/{name}" if name else folder for folder, name in found]


def tracing(log, *injections, calls="%file,%desc"):
    """Return a `wrap`."""
    return [
        "strace",
        "-y",
        "-o",
        log,
        "-e",
        f"trace={calls}",
        *(f"--inject={i}" for i in injections),
    ]


def calls_in(log, folder):
    """Return the calls that touch `folder`, which leaves out Python's own start-up."""
    counts, calls = collections.Counter(), []
    for line in log.read_text().splitlines():
        name = line.partition("(")[0]
        counts[name] += 1
        is_named = str(folder) in line.rpartition(" = ")[0]  # A killed call has no result.
        if is_named and name not in _NOT_ON_DISK and not _ONLY_NAMES_IT.match(line):
            calls.append(Call(name, counts[name], line))
    return calls


class Act(NamedTuple):
    """One thing that a process did with a file, and as whom."""

    uid: int
    kind: str  # read, write or run
    path: str
    # The kernel gave the path, or its last name alone was looked up in an open folder.
    is_resolved: bool


_CHANGES = "mkdir|rmdir|rename|unlink|link|symlink|mknod|f?chmod|[fl]?chown|truncate|utimens"


def following(prefix):
    """Return a `wrap` that logs each process in a file of its own, for `acts_in`."""
    calls = f"/^(open|creat|execve|clone|v?fork|set(re|res)?uid|{_CHANGES})"
    return ["strace", "-ff", "-qqy", "--seccomp-bpf", "-o", str(prefix), "-e", f"trace={calls}"]


def acts_in(folder):
    """Yield what every process did, from the first one, which was root's, down."""
    logs = {path.suffix[1:]: path.read_text(errors="replace") for path in folder.iterdir()}
    forks = re.compile(r"^(?:clone3?|v?fork)\(.* = (\d+)$", re.MULTILINE)
    (first,) = logs.keys() - {pid for log in logs.values() for pid in forks.findall(log)}

    def acts_of(pid, uid):
        for line in logs.get(pid, "").splitlines():
            call, _, result = line.rpartition(" = ")
            if not result[:1].isdigit():
                continue
            if child := forks.match(line):
                yield from acts_of(child[1], uid)
            elif re.match(r"set(re|res)?uid", call):
                # It counts as root for as long as it could be root again.
                uid = min(uid if each == "-1" else int(each) for each in re.findall(r"-?\d+", call))
            else:
                yield from _acts_in_call(uid, call, result)

    return acts_of(first, 0)


def _acts_in_call(uid, call, result):
    if call.startswith("execve"):
        yield Act(uid, "run", call.split('"')[1], False)
    elif call.startswith(("open", "creat")):
        path = result.partition("<")[2].partition(">")[0].partition("<")[0]
        if re.search("^creat|O_WRONLY|O_RDWR|O_CREAT|O_TRUNC", call):
            yield Act(uid, "write", path, "AT_FDCWD" not in call)
        elif not re.search("O_DIRECTORY|O_PATH", call):
            yield Act(uid, "read", path, True)
    else:
        call = re.sub(r'^symlink(at)?\("[^"]*"', "", call)  # That is only the new link's text.
        for folder, name, alone in re.findall(r'<(/[^>]*)>(?:, "([^"]*)")?|"([^"]*)"', call):
            name = name or alone
            yield Act(uid, "write", os.path.join(folder, name), bool(folder) and "/" not in name)
