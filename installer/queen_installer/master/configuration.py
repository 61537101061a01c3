"""What `php artisan queen:supervisor-config` prints. Keys that we do not know are passed over."""

from __future__ import annotations

from typing import NamedTuple

from queen_installer.master.timing import Timing, supervisors_of
from queen_manifests import documents, limits
from queen_manifests.errors import quoted

LIMIT = limits.MIB


class Configuration(NamedTuple):
    # As it is written, symlinks and all.
    state_directory: str
    timing: Timing
    # The supervisors whose workers are meant to exit, after `max_jobs` or `max_time`.
    recycling: tuple[str, ...] = ()

    @classmethod
    def parse(cls, output: bytes, origin: str = "the app's configuration") -> Configuration:
        """The engine takes nothing but the JSON. A notice or a byte-order mark stops it."""
        if before := output.partition(b"{")[0].strip():
            text = quoted(before.decode(errors="replace"))
            raise ValueError(f"it starts with {text}, not with JSON")
        document = documents.load(output, LIMIT)
        state_directory = documents.field(document, "state_directory", str)
        if not state_directory.isprintable():
            raise ValueError("its state_directory has a control character")
        recycling = tuple(
            name
            for name, options in supervisors_of(document).items()
            if options.get("max_jobs") or options.get("max_time")
        )
        return cls(state_directory, Timing.of(document, origin), recycling)
