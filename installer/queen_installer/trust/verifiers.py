"""`bin/queen` is pure Python, and so has no library that checks a signature."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from queen_installer.system.origin import BIN_QUEEN
from queen_installer.trust.policy import Policy
from queen_manifests.errors import NoVerifier


@contextmanager
def loading_verifier() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise NoVerifier(
            "unavailable.verifier",
            "bin/queen does not check signatures; only the full tool does"
            if BIN_QUEEN
            else f"no signature can be checked, because the Python library {error.name} is missing",
            "Run this with the full tool, from a clone or wheel of queen-supervisor-installer. "
            "A host does not need that, once you commit the lock that it writes."
            if BIN_QUEEN
            else "Install this tool again.",
        ) from None


def require_verifier(policy: Policy) -> None:
    """So that nothing is downloaded for a check that cannot be made."""
    with loading_verifier():
        import_module(f"{__package__}.{'keyed' if policy.key_der else 'keyless'}")
