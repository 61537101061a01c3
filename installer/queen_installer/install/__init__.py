"""Install the wanted engine, unless it is there already and can be proved."""

from queen_installer.install import steps
from queen_installer.install.job import Job, Outcome, examine


def install(job: Job, *, force: bool, dry_run: bool) -> Outcome:
    job.tree.require_parent()
    is_settled = job.tree.is_settled()
    found = examine(job)  # With --force too: an unsafe tree is refused, not replaced.
    if found.proved and not force and (is_settled or dry_run):
        digests = found.proved.manifest_sha256, found.proved.binary_sha256
        return Outcome(False, *digests, trust_root=found.trust_root)
    return steps.dry_run(job, found.fault) if dry_run else steps.install_anew(job, force)
