"""`bin/queen` is pure Python, and so has no library that checks a signature."""

from collections.abc import Iterator
from contextlib import contextmanager

from queen_manifests.errors import NoVerifier


@contextmanager
def loading_verifier() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise NoVerifier(
            "unavailable.verifier",
            f"this needs a signature check, and this copy of the program cannot load {error.name}",
            "Run it with the full tool, the package queen-supervisor-installer. To install without "
            "that, commit the lock that the full tool's `lock` command writes.",
        ) from None
