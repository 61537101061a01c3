"""A publisher that makes releases in Queen's format and really signs them.

It shares no code with the product, so the two cannot agree on a mistake.
"""

import base64
import gzip
import hashlib
import io
import json
import platform
import struct
import subprocess
import tarfile
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.forge import GITHUB_ISSUER, Forge

TRIPLES = {
    "linux-amd64": "x86_64-unknown-linux-musl",
    "linux-arm64": "aarch64-unknown-linux-musl",
    "darwin-amd64": "x86_64-apple-darwin",
    "darwin-arm64": "aarch64-apple-darwin",
}
NATIVE = "linux-amd64" if platform.machine() == "x86_64" else "linux-arm64"
FOREIGN = "linux-arm64" if NATIVE == "linux-amd64" else "linux-amd64"
VERSION = "0.6.0"
COMMIT = "c0ffee" * 6 + "c0de"
MANIFEST = "queen-supervisor-manifest.json"
BUNDLE = "queen-supervisor-manifest.sigstore.json"
GITHUB_PATH = "/queen-mq/queen/releases/download/supervisor%2Fv"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def identity(version=VERSION):
    workflow = "https://github.com/queen-mq/queen/.github/workflows/release-supervisor.yml"
    return f"{workflow}@refs/tags/supervisor/v{version}"


def compile_engine(compiler, folder):
    source, built = Path(__file__).with_name("engine.c"), Path(folder, "engine")
    subprocess.run([compiler, "-static", "-s", "-o", built, source], check=True)
    return built.read_bytes()


def header_only(target):
    """Return a binary that fits a target and could never run."""
    if target.startswith("darwin"):
        cpu = 0x01000007 if target.endswith("amd64") else 0x0100000C
        return struct.pack("<IIII", 0xFEEDFACF, cpu, 0, 2).ljust(64, b"\0")
    machine = 62 if target.endswith("amd64") else 183
    return (b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HH", 2, machine)).ljust(
        64, b"\0"
    )


def member(name, content=b"", **attributes):
    """Return one tar member's blocks."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info.tobuf(tarfile.GNU_FORMAT) + content + b"\0" * (-len(content) % 512)


def tar_gz(*members, end=b"\0" * 1024):
    packed = io.BytesIO()
    with gzip.GzipFile(filename="", fileobj=packed, mode="wb", mtime=0, compresslevel=1) as stream:
        stream.writelines([*members, end])
    return packed.getvalue()


def queen_archive(binary):
    return tar_gz(
        member("LICENSE.md", b"licence\n"),
        member("queen-supervisor", binary, mode=0o755),
        member("queen-supervisor.service.example", b"[Service]\n"),
    )


class Key:
    def __init__(self, path, curve=ec.SECP256R1):
        self.private = ec.generate_private_key(curve())
        self.path = path
        path.write_bytes(
            self.private.public_key().public_bytes(
                serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
            )
        )

    def bundle(self, data):
        signature = base64.b64encode(self.private.sign(data, ec.ECDSA(hashes.SHA256()))).decode()
        return json.dumps(
            {
                "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
                "verificationMaterial": {"publicKey": {"hint": ""}},
                "messageSignature": {"signature": signature},
            }
        ).encode()


class Release:
    """Starts valid. A test spoils one thing."""

    def __init__(self, path, forge, version, binary):
        self.path, self.forge, self.version, self.binary = path, forge, version, binary
        self.manifest, self.bundle = path / MANIFEST, path / BUNDLE
        path.mkdir(parents=True, exist_ok=True)
        for target in TRIPLES:
            content = binary if target == NATIVE else header_only(target)
            self.archive(target).write_bytes(queen_archive(content))
        self.publish()

    def archive(self, target=NATIVE):
        return self.path / f"queen-supervisor-{self.version}-{target}.tar.gz"

    def document(self):
        return {
            "schema_version": 1,
            "name": "queen-supervisor",
            "version": self.version,
            "release_tag": f"supervisor/v{self.version}",
            "source_commit": COMMIT,
            "artifacts": [
                {
                    "os": target.split("-")[0],
                    "arch": target.split("-")[1],
                    "target": triple,
                    "filename": self.archive(target).name,
                    "url": f"https://github.com{GITHUB_PATH}{self.version}/{self.archive(target).name}",
                    "sha256": sha256(self.archive(target).read_bytes()),
                }
                for target, triple in TRIPLES.items()
                if self.archive(target).exists()
            ],
        }

    def publish(self, data=None):
        canonical = json.dumps(self.document(), sort_keys=True, separators=(",", ":")) + "\n"
        self.manifest.write_bytes(canonical.encode() if data is None else data)
        self.sign()

    def sign(self, signer=None, issuer=GITHUB_ISSUER):
        data = self.manifest.read_bytes()
        self.bundle.write_bytes(
            self.forge.sign(data, signer or identity(self.version), issuer, COMMIT)
        )

    def sign_with(self, key):
        self.bundle.write_bytes(key.bundle(self.manifest.read_bytes()))

    def replace_archive(self, data):
        self.archive().write_bytes(data)
        self.publish()

    @property
    def pin(self):
        return sha256(self.manifest.read_bytes())

    @property
    def signed(self):
        """The options that install it from its folder by its signature."""
        return ["--base-url", self.path]

    @property
    def pinned(self):
        return [*self.signed, "--manifest-sha256", self.pin]


class Publisher:
    def __init__(self, path, engine):
        self.path, self._engine, self.forge = path, engine, Forge()
        self.trusted_root = path.with_name(f"{path.name}-trusted_root.json")
        self.trusted_root.write_bytes(self.forge.trusted_root())

    def engine(self, version=VERSION, tag="genuine"):
        binary = self._engine
        for marker, text in ((b"@VERSION", version), (b"@TAG", tag)):
            binary = binary.replace(marker.ljust(20, b"@"), text.encode().ljust(20, b"\0"))
        return binary

    def release(self, version=VERSION, *, binary=None, tag="genuine", folder=None):
        path = self.path / (folder or f"v{version}")
        return Release(path, self.forge, version, binary or self.engine(version, tag))
