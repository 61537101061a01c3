"""The state directory: the engine accepts it, probes look in it, and it is this app's alone."""

from __future__ import annotations

import os

from queen_app.settings import STATE_DIR
from queen_installer.master import directory
from queen_installer.site import config_cache, probe, state_dir
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.site.state_dir import env_line
from queen_manifests import limits

# Room for a status and a lock.
_LEAST_FREE = 64 * limits.KIB


def check(it: Inspection) -> None:
    site, findings = it.site, it.findings
    # The engine judges the path as Laravel writes it, symlinks and all.
    path = it.app_config.state_directory if it.app_config else site.state_dir
    if not it.can_act:
        findings.not_proved(f"only the workers' user can look into {path}")
        return
    is_made = it.will_make_state or bool(site.service and site.service.makes(path))
    is_settled = it.will_make_state and os.path.realpath(path) == os.path.realpath(site.state_dir)
    flaws = [] if is_settled else directory.flaws(path, site.user)
    if flaws := [flaw for flaw in flaws if not (is_made and flaw.is_absent)]:
        findings.refused(state_dir.refusal(site, path, flaws))
    elif shared := state_dir.sharer(site, path):
        findings.refused(shared)
    elif os.path.realpath(path) != os.path.realpath(site.state_dir):
        findings.problem("state.elsewhere", _mismatch(path, site.state_dir), _name_it(site, path))
    elif site.service and not is_made and os.path.realpath(path).startswith("/run/"):
        fix = f"Move it to {state_dir.own_place(site)}, in the app's .env."
        findings.note(f"{path} is deleted at a reboot, and nothing creates it again", fix)
    findings.ok(f"the engine accepts {path} as its state directory")


def check_it_stays(it: Inspection) -> None:
    """Would a probe find it, and would the next release, whose cache is made from the env file?"""
    site, findings = it.site, it.findings
    if not (it.app_config and it.can_act) or findings.has_problem("state"):
        return
    path, probed = it.app_config.state_directory, probe.locate(site.caller)
    named = site.settings.get(STATE_DIR) and site.settings.state_dir()
    if os.path.realpath(path) != os.path.realpath(probed):
        findings.problem("state.elsewhere", _mismatch(path, probed), _name_it(site, path))
    elif named and config_cache.is_behind(site.app, named):
        message = (
            f"the app names the state directory {named}, but its cached configuration names {path}"
        )
        findings.problem(
            "state.elsewhere", message, f"To move it, {state_dir.rebuild_caches(site, named)}."
        )
    elif not named and state_dir.named_by_app(site) and site.app.env_content:
        message = f"only the cached configuration names {path}, so the next deploy may lose it"
        findings.note(message, f"Put `{env_line(path)}` in {site.app.env_file}.")


def check_disk(it: Inspection) -> None:
    for path in (it.site.state_dir, it.site.app.storage):
        while not os.path.exists(path):
            path = os.path.dirname(path)
        disk = os.statvfs(path)
        has_no_inode = disk.f_files > 0 and disk.f_favail == 0
        if disk.f_blocks and (disk.f_bavail * disk.f_frsize < _LEAST_FREE or has_no_inode):
            message = f"the disk of {path} is full, so the master and its jobs cannot write there"
            it.findings.problem("filesystem.full", message, "Free some space on it.")


def _mismatch(told: str, probed: str) -> str:
    return f"Laravel gives the master the state directory {told}, but `queen` looks in {probed}"


def _name_it(site: Site, path: str) -> str:
    return f"Put `{env_line(path)}` in {site.app.env_file}, and set no other state directory."
