"""Check every setting that a command uses, before it does anything."""

from __future__ import annotations

from collections.abc import Callable

from queen_app.ambiguity import require_one_env_file
from queen_app.given import Setting
from queen_app.settings import INSTALL_PATH, PIN, Settings
from queen_installer.gate import root
from queen_installer.supply import config
from queen_manifests.errors import ForeignSetting

Uses = tuple[Setting[object], ...]


def validated_settings(
    read: Callable[[], Settings], uses: Uses, may_change_user: bool, writes_in_storage: bool
) -> Settings:
    """If one is in a file that another user can change, root goes on as the release's owner."""
    settings = read()
    settings.app.require()
    try:
        _validate(settings, uses)
        if writes_in_storage and not settings.get(INSTALL_PATH):
            settings.require_believed_storage()
    except ForeignSetting as refusal:
        if not may_change_user:
            raise
        root.become_owner(settings.app, refusal)
        _validate(settings := read(), uses)
        if config.CA_BUNDLE in uses and _would_send_roots_token(settings):
            raise
    return settings


def _would_send_roots_token(settings: Settings) -> bool:
    is_apps_source = any(settings.get(each) and not settings.given(each) for each in config.SOURCE)
    return is_apps_source and settings.given(config.MIRROR_TOKEN) is not None


def _validate(settings: Settings, uses: Uses) -> None:
    for setting in (*uses, *([config.MIRROR_TOKEN] if config.CA_BUNDLE in uses else [])):
        settings.get(setting)
    if PIN in uses:
        settings.pins()
    require_one_env_file(settings, uses)
