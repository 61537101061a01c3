"""Check every setting that a command uses, before it does anything."""

from __future__ import annotations

from queen_app.ambiguity import require_one_env_file
from queen_app.given import Setting
from queen_app.settings import PIN, Settings
from queen_installer.supply import config


def validated(settings: Settings, uses: tuple[Setting[object], ...]) -> Settings:
    settings.app.require()
    for setting in (*uses, *([config.MIRROR_TOKEN] if config.CA_BUNDLE in uses else [])):
        settings.get(setting)
    if PIN in uses:
        settings.pins()
    require_one_env_file(settings, uses)
    return settings
