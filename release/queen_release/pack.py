"""One archive in Queen's format. The same inputs give the same bytes."""

import gzip
import io
import tarfile
from importlib import resources

from queen_host.files import sha256
from queen_installer.disk.output import OutputFolder
from queen_installer.payload.header import HEAD_SIZE, require_fit
from queen_manifests import limits
from queen_manifests.errors import Untrusted
from queen_manifests.manifest import archive_name, checksum_file
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.targets import Target
from queen_manifests.values import Version

# Queen's own installer takes no more, and no other members than these three.
QUEENS_LIMIT = 64 * limits.MIB
SERVICE_EXAMPLE = "queen-supervisor.service.example"
MEMBERS = ["LICENSE.md", BINARY_NAME, SERVICE_EXAMPLE]


def bundled(name: str) -> bytes:
    return (resources.files("queen_release") / "data" / name).read_bytes()


def archive_bytes(binary: bytes, licence: bytes, service_example: bytes, epoch: int) -> bytes:
    members = zip(MEMBERS, (0o644, 0o755, 0o644), (licence, binary, service_example), strict=True)
    packed = io.BytesIO()
    with (
        gzip.GzipFile(filename="", mode="wb", fileobj=packed, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        for name, mode, content in members:
            member = tarfile.TarInfo(name)  # uid and gid 0, and no names
            member.mode, member.mtime, member.size = mode, epoch, len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def pack(
    dist: str,
    version: Version,
    target: Target,
    binary: bytes,
    licence: bytes,
    service_example: bytes,
    epoch: int,
) -> str:
    """Write the archive and its `.sha256`, and return the archive's name."""
    require_fit(binary[:HEAD_SIZE], target, "the binary")
    for member, content in (("licence", licence), ("service example", service_example)):
        if not content:
            message = f"the {member} is empty, and Queen's own installer refuses such an archive"
            raise Untrusted("archive.format", message, "Name a file that has text in it.")
    name = archive_name(version, target.name)
    data = archive_bytes(binary, licence, service_example, epoch)
    if len(data) > QUEENS_LIMIT:
        message = limits.too_large(name, QUEENS_LIMIT)
        raise Untrusted("archive.too_large", message, "Strip the binary.")
    with OutputFolder.create(dist) as folder:
        folder.write(name, data)
        folder.write(*checksum_file(name, sha256(data)))
    return name
