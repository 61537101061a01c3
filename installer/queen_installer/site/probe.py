"""An app's master, found with as little work as possible."""

from __future__ import annotations

from queen_app.settings import Settings
from queen_installer.master.operate import Master


def master_of(settings: Settings) -> Master:
    looking = Settings(settings.options, settings.environ, any_dotenv=True)
    return Master(looking.state_dir(), looking.app)
