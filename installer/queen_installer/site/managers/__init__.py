"""The service managers, behind one interface. No module outside asks which one it has."""

from queen_installer.site.managers.interface import Manager
from queen_installer.site.managers.supervisord.manager import Supervisord
from queen_installer.site.managers.systemd.manager import Systemd

# supervisord is first, as the master of one of its programs is in a systemd unit too.
MANAGERS: dict[str, Manager] = {manager.name: manager for manager in (Supervisord(), Systemd())}
