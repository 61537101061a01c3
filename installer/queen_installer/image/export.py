"""An export: an install tree with one engine, and at its top a launcher and an SBOM."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from queen_host.folder import Folder
from queen_installer.audit.chain import Proof
from queen_installer.disk import files, layout
from queen_installer.disk.output import OutputFolder
from queen_installer.disk.writer import TreeWriter
from queen_installer.image import launcher, sbom
from queen_installer.install import install
from queen_installer.install.job import Job
from queen_manifests.errors import FileSystemError, Untrusted
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.targets import BY_NAME, Target
from queen_manifests.values import Sha256, Version

_LAUNCHER_LIMIT = 16 * 1024
_AT_THE_TOP = {
    layout.LOCK_FILE,
    *(name for ours in (BINARY_NAME, sbom.NAME) for name in (ours, files.partial_name(ours))),
}


def export(job: Job, prove: Callable[[], Proof], *, force: bool) -> tuple[Proof, bool]:
    """Return the proof of what is there now, and whether anything changed."""
    with OutputFolder.create(job.tree.path, follow=False) as output:
        with job.tree.open() as top:
            replaced = _other_engines(top, job)
        changed = install(job, force=force, dry_run=False).changed
        # The launcher's digest comes from the chain of trust, and never from a receipt.
        proof = prove().required()
        changed |= output.write(sbom.NAME, sbom.render(proof))
        changed |= output.write(BINARY_NAME, launcher.render(*_engine_of(proof)), 0o755)
        if replaced:  # Only now, when the launcher no longer names them.
            with TreeWriter.acquire(job.tree, job.lock_seconds) as writer:
                for version, target in _other_engines(writer.top, job):
                    writer.remove(version, target)
        return proof, changed or bool(replaced)


def exported(path: str) -> tuple[Version, Target] | None:
    """Return the engine that a tree's launcher names, unproved, or None if it is no export."""
    with suppress(FileNotFoundError), _open(path) as top:
        return launcher.engine_named_by(top.read(BINARY_NAME, _LAUNCHER_LIMIT))
    return None


def require_intact(path: str, proof: Proof) -> bool:
    """Hold an export's launcher and SBOM to the proof. Return False for any other tree."""
    with _open(path) as top:
        names = top.names()
        if BINARY_NAME not in names and sbom.NAME not in names:
            return False
        content = top.read(BINARY_NAME, _LAUNCHER_LIMIT) if BINARY_NAME in names else b""
        if not launcher.is_for(content, *_engine_of(proof)):
            raise _not_as_exported(path, BINARY_NAME)
        if sbom.NAME not in names or not sbom.describes(top.read(sbom.NAME, sbom.LIMIT), proof):
            raise _not_as_exported(path, sbom.NAME)
        return True


def _engine_of(proof: Proof) -> tuple[Version, Target, Sha256]:
    return proof.release.manifest.version, BY_NAME[proof.artifact.platform], proof.binary_sha256


def _open(path: str) -> Folder:
    return Folder(path, frozenset({0, os.lstat(path).st_uid}))


def _other_engines(top: Folder, job: Job) -> list[tuple[Version, Target]]:
    """Return what an earlier export left. A folder that may be anything else is refused."""
    names, others = top.names(), []
    versions = layout.versions_among(names)
    for name in set(names) - _AT_THE_TOP - set(versions):
        raise _foreign(top, name)
    is_export = BINARY_NAME in names
    if is_export and not launcher.engine_named_by(top.read(BINARY_NAME, _LAUNCHER_LIMIT)):
        raise _foreign(top, BINARY_NAME)
    for version in versions:
        with top.child(version) as folder:
            for name in folder.names():
                if layout.is_leftover(name):
                    continue
                if (version, name) == (job.supply.policy.wanted.version, job.target.name):
                    continue
                # A host's install tree has other engines too, and its releases need them.
                if not is_export or name not in BY_NAME:
                    raise _foreign(top, f"{version}/{name}")
                with folder.child(name) as engine:
                    for extra in set(engine.names()) - layout.platform_files(
                        version, BY_NAME[name]
                    ):
                        raise _foreign(top, f"{version}/{name}/{extra}")
                others.append((version, BY_NAME[name]))
    return others


def _foreign(top: Folder, name: str) -> FileSystemError:
    message = f"{top.path} holds {name}, which `queen export` did not write"
    return FileSystemError("filesystem.foreign", message, "Name a new or empty folder.")


def _not_as_exported(path: str, name: str) -> Untrusted:
    return Untrusted(
        "binary.export",
        f"{path}/{name} is missing, or is not what `queen export` writes for this engine",
        "Export into a new folder, compare the two, and find out what changed it.",
    )
