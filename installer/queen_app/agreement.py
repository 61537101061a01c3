"""Whether all the places that name a version agree."""

from __future__ import annotations

from queen_app.settings import Settings
from queen_app.version import (
    client_choice,
    composer_lock_choice,
    given_choice,
    require_current_vendor,
)
from queen_launcher.release import RELOCK, conflict
from queen_manifests.errors import UnknownClient
from queen_manifests.wanted import Wanted


def require_agreement_with_composer(settings: Settings, wanted: Wanted) -> None:
    """Stricter than an install or a launch: every place that names a version must agree."""
    app = settings.app
    require_current_vendor(app)
    try:
        composers = client_choice(app) or composer_lock_choice(app)
    except UnknownClient:
        if not given_choice(settings):
            raise
        return
    if composers and composers[0] != wanted.version:
        hint = RELOCK if wanted.lock else "Remove that setting."
        raise conflict((wanted.version, wanted.origin), composers, hint)
