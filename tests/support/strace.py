"""Find a command's file-system calls with strace, and make any one of them go wrong."""

import collections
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
        if str(folder) in line and name not in _NOT_ON_DISK and not _ONLY_NAMES_IT.match(line):
            calls.append(Call(name, counts[name], line))
    return calls
