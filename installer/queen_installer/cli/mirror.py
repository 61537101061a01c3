from __future__ import annotations

import os
import sys

import click

from queen_app.ambiguity import require_one_env_file
from queen_app.given import Given
from queen_app.settings import APP_DIR, VERSION
from queen_host.ownership import shell_word
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import (
    CHECK_FAILED,
    Verbatim,
    describe,
    progress,
    report,
    show_error,
    warn,
)
from queen_installer.gate.decide import Gate
from queen_installer.mirroring.checking import check_release
from queen_installer.mirroring.copying import copy_release
from queen_installer.mirroring.mirror import Copy, Mirror
from queen_installer.supply import config
from queen_manifests.errors import CheckFailed, QueenError, SettingsError


@subcommand("mirror")
@click.argument("folder", metavar="DIR", type=click.Path(readable=False))
@click.option(
    "--supervisor-version",
    "versions",
    metavar="X.Y.Z",
    multiple=True,
    help="A version to copy. Repeatable. Default: the app's; with --check, also all in DIR.",
)
@options.target_option("A target to copy. Repeatable. Default: all.", multiple=True)
@options.setting_options(APP_DIR, *config.RELEASE)
@click.option("--check", is_flag=True, help="Offline: verify DIR, and exit 1 if it fails.")
@options.json_option
def command(
    folder: str,
    versions: tuple[str, ...],
    targets: tuple[str, ...],
    check: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Copy engine releases to DIR/v<version>/, for a mirror or an air gap.

    \b
    Example:
      queen mirror /srv/queen --supervisor-version 0.8.1 --target linux-amd64
      queen supervisor-install --base-url '/srv/queen/v{version}'
    """
    if check:
        offline = (*config.SOURCE, config.TUF_URL, *config.NETWORK)
        options.refuse_with("--check, which reads only DIR", given, offline)
    if "://" in folder:
        raise click.UsageError("DIR must be a local folder. Give the source URL with --base-url.")
    settings = Gate(given, preload.code_and_trust).for_release(folder)
    require_one_env_file(settings, config.TRUST if check else config.RELEASE)
    mirror = Mirror(settings, folder, options.chosen_targets(targets), warn)
    named = [Given(text, "--supervisor-version") for text in dict.fromkeys(versions) if text]
    choices = [(setting.parsed(VERSION.parse), setting.origin) for setting in named]
    copies, problems = [], []
    if check:
        for choice in choices or mirror.choices_to_check():
            try:
                copies.append(check_release(mirror, choice))
            except SettingsError:
                raise
            except QueenError as error:
                problem = CheckFailed(error.code, f"v{choice[0]}: {error.message}", error.hint)
                show_error(problem)
                problems.append(describe(problem))
    else:
        choices = choices or [mirror.apps_choice()]
        copies = [copy_release(mirror, choice, progress) for choice in choices]

    base = os.path.join(os.path.abspath(folder), "v{version}")
    lines = [
        f"{copy.path}: {', '.join(copy.targets)}; {_trust(copy)}; "
        + (_verdict(copy) if check else f"{len(copy.added)} files added")
        for copy in copies
    ]
    document: dict[str, object] = {
        "changed": any(copy.added for copy in copies),
        "base_url": base,
        "releases": [copy._asdict() for copy in copies],
    }
    if problems:
        report(as_json, document | {"error": problems[0], "problems": problems}, lines)
        sys.exit(CHECK_FAILED)
    report(as_json, document, [*lines, Verbatim(f"Install with --base-url {shell_word(base)}")])


def _trust(copy: Copy) -> str:
    root = f", according to the trust root {copy.trust_root}" if copy.trust_root else ""
    return f"trusted by {copy.trusted_by}{root}"


def _verdict(copy: Copy) -> str:
    if copy.signer_not_proved:
        return f"its checksums match, but its signature is not proved: {copy.signer_not_proved}"
    return "verified"
