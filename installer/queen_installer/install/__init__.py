"""Install the wanted engine, unless it is there already and can be proved."""

import os

from queen_installer.install import steps
from queen_installer.install.job import Job, Outcome, examine
from queen_installer.system.users import User
from queen_manifests.errors import WrongOwner


def install(job: Job, *, force: bool, dry_run: bool) -> Outcome:
    job.tree.require_parent()
    try:
        is_settled = job.tree.is_settled()
    except WrongOwner as error:
        if os.geteuid() == 0 and (theirs := User.of(os.lstat(job.tree.path).st_uid)).uid:
            error.hint += (
                " If it was installed with --owner, by this tool or Queen's, add "
                f"`--owner {theirs.name}`."
            )
        raise
    found = examine(job)  # With --force too: an unsafe tree is refused, not replaced.
    if found.proved and not force and (is_settled or dry_run):
        hands_over = job.tree.owner is not None and not job.tree.is_handed_over()
        digests = found.proved.manifest_sha256, found.proved.binary_sha256
        return Outcome(hands_over, *digests, trust_root=found.trust_root)
    return steps.dry_run(job, found.fault) if dry_run else steps.install_anew(job, force)
