"""Which of the app's files and symlinks a command may go by. Root is given stricter ones."""

import os
from collections.abc import Callable
from typing import NamedTuple

from queen_host.files import AppFile, read_optional


class Beliefs(NamedTuple):
    # Is given each file that a value is taken from, and the variable that could stand in for it.
    # It raises to refuse the file.
    vet: Callable[[AppFile, str], None] = lambda *_: None
    # Returns the real path of a place that may be written in, or raises.
    resolve: Callable[[str], str] = os.path.realpath
    # Returns a file of settings, up to a limit, or raises.
    read: Callable[[str, int], AppFile | None] = read_optional
    # Laravel needs no env file once its configuration is cached. An install does, for a pin.
    needs_env_file: bool = True


ANYTHING = Beliefs()
