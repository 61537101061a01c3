"""Install the wanted engine, unless it is there already."""

from queen_installer.install.job import Job, Outcome, current_receipt


def install(job: Job, *, force: bool, dry_run: bool) -> Outcome:
    job.tree.require_parent()
    is_settled = job.tree.is_settled()
    receipt = current_receipt(job)  # With --force too: an unsafe tree is refused, not replaced.
    if receipt and not force and (is_settled or dry_run):
        hands_over = job.tree.owner is not None and not job.tree.is_handed_over()
        return Outcome(hands_over, receipt.manifest_sha256, receipt.binary_sha256)
    # An unchanged install needs none of what this loads.
    from queen_installer.install import steps

    return steps.dry_run(job) if dry_run else steps.install_anew(job, force)
