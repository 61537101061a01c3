"""The names that are ours in an install tree. Anything else there belongs to someone else."""

from collections.abc import Iterator

from queen_host.folder import Folder
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, archive_name
from queen_manifests.receipt import BINARY_NAME, RECEIPT_NAME
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Version

LOCK_FILE = ".install.lock"
# A folder that nothing reads: being filled, or being thrown away.
SCRATCH_PREFIX = ".scratch-"
SUCCESSORS = {target.successor: target for target in TARGETS}


def versions_among(names: list[str]) -> list[Version]:
    versions = []
    for name in names:
        try:
            versions.append(Version(name))
        except ValueError:
            continue
    return sorted(versions, key=Version.numbers)


def is_leftover(name: str) -> bool:
    return name.startswith(SCRATCH_PREFIX) or name in SUCCESSORS


def leftovers(top: Folder) -> Iterator[str]:
    """Yield what a run that was killed, or could not clear up, has left."""
    for version in versions_among(top.names()):
        with top.child(version) as folder:
            if not (names := folder.names()):
                yield folder.path
            yield from (f"{folder.path}/{name}" for name in names if is_leftover(name))


def platform_files(version: Version, target: Target) -> set[str]:
    archive = archive_name(version, target.name)
    return {BINARY_NAME, RECEIPT_NAME, MANIFEST_NAME, BUNDLE_NAME, archive}
