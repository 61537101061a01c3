"""The `ExecStartPre=` lines that we write, which make the state directory and try the launcher."""

from queen_installer.site.managers.systemd.syntax import command

MAKE_AS_USER = ["/bin/mkdir", "-p", "-m", "u=rwx,go=,g-s"]
# Units that 0.2.0 installed have this.
MAKE_AS_ROOT = "/usr/bin/install"


def is_our_preparation(line: str, starts: list[str]) -> bool:
    launcher = line.removesuffix(" --version")
    is_preflight = launcher != line and any(start.startswith(launcher) for start in starts)
    return is_preflight or line.startswith((command(MAKE_AS_USER), f"+{MAKE_AS_ROOT} -d -m 00700"))
