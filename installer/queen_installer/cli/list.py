from __future__ import annotations

from collections.abc import Iterator

from queen_app.settings import STATE_DIR
from queen_app.version import resolve
from queen_host.folder import Folder
from queen_installer import preload
from queen_installer.audit.chain import auditing_owners
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import describe, report, table, warn
from queen_installer.disk.files import exists
from queen_installer.gate.decide import Gate
from queen_installer.inventory.listing import (
    Installed,
    Standing,
    inventory,
    judge,
    passing_over_an_old_tree,
    place_of,
)
from queen_installer.supply import config
from queen_manifests.errors import UnknownRoot

_MARKS = {True: "yes", False: "no", None: "unknown"}


@subcommand("list")
@options.setting_options(*config.APP, *config.TRUST, STATE_DIR)
@options.json_option
def command(as_json: bool, **given: str | None) -> None:
    """Show the installed engines, and verify each one.

    \b
    Example:
      queen list --json
    """
    settings = (gate := Gate(given, preload.code_and_trust)).for_release(gate.named_tree)
    wanted, trees = resolve(settings), settings.trees()
    found: list[tuple[Installed, Standing]] = []
    for path in filter(exists, trees):
        with (
            passing_over_an_old_tree(trees, path, warn),
            Folder(path, auditing_owners(settings)) as top,
        ):
            found += [
                (each, judge(settings, top, each, wanted)) for each in inventory(settings, top)
            ]

    rows: list[tuple[object, ...]] = [("VERSION", "TARGET", "PROVED", "WANTED", "RUNNING", "IN")]
    remarks: list[str] = []
    installed = []
    for each, standing in found:
        is_wanted, place = each.version == wanted.version, place_of(settings, each)
        marks = _MARKS[is_wanted], _MARKS[each.running]
        rows.append((each.version, each.target.name, _cell(standing), *marks, place))
        remarks += _remarks(each, standing)
        installed.append(_entry(each, standing) | {"wanted": is_wanted})
    document = {
        "install_path": trees[0],
        "version": wanted.version,
        "version_from": wanted.origin,
        "installed": installed,
    }
    lines = table(rows) if found else [f"No engine is installed in {trees[0]}."]
    last = f"This app wants {wanted.version}, from {wanted.origin}."
    report(as_json, document, [*lines, *dict.fromkeys(remarks), last])


def _cell(standing: Standing) -> str:
    if standing.proof:
        return f"by {standing.proof.trusted_by}"
    return "FAILED" if standing.problem else "not proved"


def _remarks(engine: Installed, standing: Standing) -> Iterator[str]:
    proof, not_proved, problem = standing
    if problem:
        yield f"{engine.version} failed: {describe(problem)['message']}."
    if not_proved:
        yield f"{engine.version} is not proved: {describe(not_proved)['message']}."
    if isinstance(not_proved, UnknownRoot):
        yield describe(not_proved)["hint"]
    if proof and proof.signer_not_proved:
        yield f"The signer of {engine.version} is not proved: {proof.signer_not_proved}."
    if proof and proof.release.trust_root:
        yield f"Signatures were verified against the trust root {proof.release.trust_root}."


def _entry(engine: Installed, standing: Standing) -> dict[str, object]:
    proof, not_proved, problem = standing
    signature = proof.release.signature if proof else None
    return {
        **engine._asdict(),
        "target": engine.target.triple,
        "platform": engine.target.name,
        "intact": None if not_proved else problem is None,
        "proved": proof is not None,
        "trusted_by": proof and proof.trusted_by,
        "signer": signature and signature.signer,
        "signer_not_proved": proof and proof.signer_not_proved,
        "trust_root": signature and signature.trust_root,
        "not_proved": not_proved and not_proved.message,
        "problem": problem and describe(problem),
    }
