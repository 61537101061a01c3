"""`queen-release`. Each command loads its own steps, after the host has been checked."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import click

from queen_app.given import Given
from queen_app.settings import (
    PIN,
)
from queen_installer.cli import options
from queen_installer.cli.command import Group
from queen_installer.cli.output import run
from queen_installer.gate.decide import Gate
from queen_installer.supply import config
from queen_installer.system.inputs import read_named_file
from queen_manifests import limits
from queen_manifests.errors import printable
from queen_manifests.manifest import (
    BUNDLE_NAME,
    MANIFEST_NAME,
    QUEEN_BASE_URL,
    Manifest,
    public_url,
)
from queen_manifests.values import Commit, Version

_FILE = click.Path(dir_okay=False, readable=False)
_DIST = click.Path(exists=True, file_okay=False)


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="queen-supervisor-installer", message="%(package)s %(version)s")
def queen_release() -> None:
    """Make, sign and try out a release of the engine.

    \b
    Example:
      queen-release rehearse
    """


@queen_release.command()
@click.argument("binary", type=_FILE)
@click.option("--version", required=True, metavar="X.Y.Z", help="The engine's version.")
@click.option("--target", required=True, metavar="OS-ARCH", help="What the engine is built for.")
@click.option("--license", "licence", type=_FILE, default="LICENSE.md", show_default=True)
@click.option("--service-example", type=_FILE, help="A systemd unit. Default: a plain one.")
@click.option("--output", type=click.Path(file_okay=False), default="dist", show_default=True)
def pack(
    binary: str, version: str, target: str, licence: str, service_example: str | None, output: str
) -> None:
    """Pack an engine as a reproducible archive.

    Its files are dated SOURCE_DATE_EPOCH, or 0.

    \b
    Example:
      queen-release pack build/queen-supervisor --version 0.8.1 --target linux-amd64
    """
    from queen_release import pack as packing

    epoch = Given(os.environ.get("SOURCE_DATE_EPOCH", "").strip() or "0", "SOURCE_DATE_EPOCH")
    name = packing.pack(
        output,
        Given(version, "--version").parsed(Version),
        options.chosen_targets((target,))[0],
        read_named_file(Given(binary, "BINARY"), packing.QUEENS_LIMIT),
        read_named_file(Given(licence, "--license"), limits.MIB),
        read_named_file(Given(service_example, "--service-example"), limits.MIB)
        if service_example
        else packing.bundled(packing.SERVICE_EXAMPLE),
        epoch.parsed(_epoch),
    )
    _say(os.path.join(output, name))


@queen_release.command()
@click.argument("dist", type=_DIST)
@click.option("--source-commit", required=True, metavar="HEX", help="The commit that was built.")
@click.option("--version", metavar="X.Y.Z", help="Default: that of the archives.")
@click.option("--base-url", default=QUEEN_BASE_URL, metavar="URL", help="Where it will be served.")
@options.target_option("A target of this release. Repeatable. Default: all four.", multiple=True)
def manifest(
    dist: str, source_commit: str, version: str | None, base_url: str, targets: tuple[str, ...]
) -> None:
    """Check the archives in DIST and write their manifest.

    \b
    Example:
      queen-release manifest dist --source-commit "$(git rev-parse HEAD)"
    """
    from queen_release.describe import write_manifest

    digest = write_manifest(
        dist,
        Given(version, "--version").parsed(Version) if version else None,
        Given(source_commit.lower(), "--source-commit").parsed(Commit),
        Given(base_url, "--base-url").parsed(_base_url),
        options.chosen_targets(targets),
    )
    _say(f"{digest}  {os.path.join(dist, MANIFEST_NAME)}")


@queen_release.command()
@click.argument("dist", type=_DIST)
@click.option("--key", required=True, type=_FILE, help="A P-256 private key in PEM.")
def sign(dist: str, key: str) -> None:
    """Sign the manifest in DIST with a key. For keyless signing, use cosign.

    \b
    Example:
      queen-release sign dist --key release.key
    """
    from queen_installer.disk.output import write_file
    from queen_release.sign import PASSWORD_VARIABLE, bundle_for, load_key

    pem = read_named_file(Given(key, "--key"), limits.KEY)
    private = load_key(pem, os.environb.get(PASSWORD_VARIABLE.encode()) or None)
    path = os.path.join(dist, BUNDLE_NAME)
    write_file(path, bundle_for(_read_manifest(dist)[0], private))
    _say(path)


@queen_release.command()
@click.argument("dist", type=_DIST, required=False)
@options.setting_options(PIN, *config.SIGNER)
def rehearse(dist: str | None, **given: str | None) -> None:
    """Install and start the release in DIST, in a scratch folder.

    With no DIST, take a tour with a sample engine.

    \b
    Example:
      queen-release rehearse dist --key release.pub
    """
    from queen_release.rehearse import Stage, rehearse_release, rehearse_sample

    if dist is None and any(given.values()):
        raise click.UsageError("Trust options need a DIST: the sample brings its own key.")
    settings = Gate(given).settings()
    trust, variables = [], {}
    for setting in (PIN, *config.SIGNER):
        if found := settings.given(setting):
            is_file = setting in (config.KEY, config.TRUSTED_ROOT)
            value = os.path.abspath(found.value) if is_file else found.value
            if given[setting.name]:
                trust += [setting.option, value]
            else:  # An install passes over a variable that it has no use for, but not an option.
                variables[setting.variable] = value
    with tempfile.TemporaryDirectory(prefix="queen-rehearsal-") as scratch:
        stage = Stage(Path(scratch), _say)
        if dist is None:
            rehearse_sample(stage)
        else:
            stage.environ |= variables
            rehearse_release(stage, os.path.abspath(dist), _read_manifest(dist)[1], trust)


def main() -> None:
    run(queen_release, "queen-release")


def _read_manifest(dist: str) -> tuple[bytes, Manifest]:
    path = os.path.join(dist, MANIFEST_NAME)
    data = read_named_file(Given(path, "DIST"), limits.MANIFEST)
    return data, Manifest.parse(data, path)


def _base_url(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("a base URL in a manifest cannot have a query or a fragment")
    return public_url(text)


def _epoch(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 8**11):
        raise ValueError("it is not a number of seconds since 1970")
    return int(text)


def _say(line: str) -> None:
    click.echo(printable(line))
