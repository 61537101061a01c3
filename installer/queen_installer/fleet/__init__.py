"""Commands for many hosts and many releases: lock, mirror, vendor, verify, list and prune."""
