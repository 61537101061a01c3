"""Options that several commands share. Their values are looked up through `Settings`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TypeVar

import click

from queen_app.settings import Setting, Settings, option
from queen_host.target import host_target
from queen_manifests.targets import BY_NAME, Target, parse_target

F = TypeVar("F", bound=Callable[..., object])

_SETTINGS = {
    "app_dir": ("DIR", "The Laravel app. Default: the working directory."),
    "install_path": ("DIR", "The install tree. Default: storage/queen-supervisor-bin."),
    "supervisor_version": ("X.Y.Z", "The engine's version. Default: the app's lock or client."),
    "state_dir": ("DIR", "The master's state directory. Default: storage/queen-supervisor."),
    "base_url": ("URL|DIR", "Where the release's files are. {version} is filled in."),
    "manifest": ("URL|FILE", "The release's manifest. Default: under the base."),
    "bundle": ("URL|FILE", "The manifest's signature. Default: under the base, or beside it."),
    "archive": ("URL|FILE", "The engine's archive. Default: under the base, or beside it."),
    "manifest_sha256": ("HEX", "Trust the manifest that has this digest. Needs no bundle."),
    "key": ("FILE", "Trust a manifest signed by this P-256 public key."),
    "certificate_identity": ("ID", "The keyless signer. Default: Queen's release workflow."),
    "certificate_oidc_issuer": ("URL", "The signer's issuer. Default: GitHub Actions."),
    "trusted_root": ("FILE", "Sigstore's trust root. Default: the newest one at hand."),
    "tuf_url": ("URL", "The TUF repository with the trust root. Default: Sigstore's."),
    "tuf_root": ("FILE", "The first root.json of a private TUF repository."),
    "ca_bundle": ("FILE", "Certificate authorities for HTTPS. Default: the system's."),
    "client_cert": ("FILE", "A client certificate for HTTPS."),
    "client_key": ("FILE", "Its key, if that is in another file."),
    "timeout": ("SECONDS", "For each download, retries included. Default: 120."),
}

APP = ("app_dir", "install_path", "supervisor_version")
SOURCE = ("base_url", "manifest", "bundle", "archive")
SIGNER = ("key", "certificate_identity", "certificate_oidc_issuer", "trusted_root")
TUF = ("tuf_url", "tuf_root")
NETWORK = ("ca_bundle", "client_cert", "client_key", "timeout")
RELEASE = (*SOURCE, "manifest_sha256", *SIGNER, *TUF, *NETWORK)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
grace_option = click.option(
    "--shutdown-grace",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    help="The master's shutdown_grace. Default: the last status document's, else 75.",
)


def setting_options(*names: str) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for name in reversed(names):
            metavar, text = _SETTINGS[name]
            # A Path only so that shells complete file names. Settings does the checking.
            is_path = metavar.endswith(("DIR", "FILE"))
            kind = click.Path(readable=False) if is_path else click.STRING
            function = click.option(option(name), metavar=metavar, type=kind, help=text)(function)
        return function

    return decorate


def target_option(text: str, *, multiple: bool = False) -> Callable[[F], F]:
    return click.option(
        "--target",
        "targets" if multiple else "target",
        metavar="OS-ARCH",
        multiple=multiple,
        help=text,
        shell_complete=lambda _c, _p, start: [name for name in BY_NAME if name.startswith(start)],
    )


def settings_from(options: Mapping[str, str | None], *, any_dotenv: bool = False) -> Settings:
    return Settings(options, os.environ, any_dotenv=any_dotenv)


def chosen_target(text: str | None) -> Target:
    return Setting(text, "--target").parsed(parse_target) if text else host_target()


def chosen_targets(texts: tuple[str, ...]) -> list[Target]:
    return list(dict.fromkeys(Setting(text, "--target").parsed(parse_target) for text in texts))
