"""One valid document of each kind, and ways to change it."""

import copy

STATE_VARIABLE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"
SIGNER = {"identity": "https://example.test/release.yml", "issuer": "https://issuer.test"}
ARCHIVE = "queen-supervisor-0.6.0-linux-amd64.tar.gz"
MANIFEST = {
    "schema_version": 1,
    "name": "queen-supervisor",
    "version": "0.6.0",
    "release_tag": "supervisor/v0.6.0",
    "source_commit": "c" * 40,
    "artifacts": [
        {
            "os": "linux",
            "arch": "amd64",
            "target": "x86_64-unknown-linux-musl",
            "filename": ARCHIVE,
            "url": f"https://example.test/{ARCHIVE}",
            "sha256": "1" * 64,
        }
    ],
}
RECEIPT = {
    "schema_version": 1,
    "version": "0.6.0",
    "target": "x86_64-unknown-linux-musl",
    "source_commit": "c" * 40,
    "manifest_sha256": "2" * 64,
    "archive_filename": ARCHIVE,
    "archive_sha256": "1" * 64,
    "binary_sha256": "3" * 64,
    "trusted_by": "key",
    "signer": {"key_sha256": "4" * 64},
    "bundle_sha256": "5" * 64,
    "version_checked": True,
}
LOCK = {
    "schema_version": 1,
    "version": "0.6.0",
    "manifest_sha256": "2" * 64,
    "signer": SIGNER,
    "manifest_base64": "e30=",
    "bundle_base64": "e30K",
    "targets": {"linux-amd64": {"archive_sha256": "1" * 64, "binary_sha256": "3" * 64}},
}


def paths(value, prefix=()):
    """Yield the path of every value inside a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*prefix, key)
            yield from paths(value[key], (*prefix, key))


def with_value(document, path, value, remove=False):
    changed = inner = copy.deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    if remove:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return changed


def published_config(**values):
    """Return a config/queen.php of the shape and size of Queen's. `values` are PHP."""
    values = {
        "release_base_url": "env('QUEEN_SUPERVISOR_RELEASE_BASE_URL')",
        "manifest": "null",
        "manifest_sha256": "null",
    } | values
    others = "".join(
        f"    // What setting {n} is for: it's explained [at length], as in a published file.\n"
        f"    'setting_{n}' => env('SETTING_{n}', {n}),\n"
        for n in range(120)
    )
    entries = "".join(f"        '{key}' => {value},\n" for key, value in values.items())
    return f"""<?php

$queue = env('QUEEN_QUEUE', 'default');

return [
{others}    'waits' => ['queen:' . $queue => 60],
    'supervisor' => [
        'state_directory' => env('{STATE_VARIABLE}', storage_path('queen-supervisor')),
    ],
    'supervisor_binary' => [
        'install_path' => env(
            'QUEEN_SUPERVISOR_INSTALL_PATH',
            // A comment between the arguments.
            storage_path('queen-supervisor-bin'),
        ),
{entries}    ],
];
"""
