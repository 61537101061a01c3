"""Refreshing the trust root, against a real TUF repository."""

import json
import os
import re
import shutil

import pytest

from support import needs
from support.app import chown_tree, edit_json, flip_a_byte, snapshot
from support.forge import Forge
from support.publisher import GITHUB_PATH, Key
from support.servers import status, trickle_headers
from support.tuf_repository import TufRepository

KEPT = "home/.local/share/queen-supervisor-installer"


@pytest.fixture
def tuf(app, work, serve, publisher):
    repository = TufRepository(work / "tuf")
    repository.publish(publisher.trusted_root.read_bytes())
    repository.server = serve(repository.folder)
    app.env |= {
        "QUEEN_SUPERVISOR_TRUSTED_ROOT": None,
        "QUEEN_SUPERVISOR_TUF_URL": repository.server.url,
        "QUEEN_SUPERVISOR_TUF_ROOT": repository.first_root,
    }
    return repository


@pytest.fixture
def github(app, tuf, release, serve, new_proxy, work):
    """Queen's and Sigstore's default addresses, both reached through a proxy on loopback."""
    shutil.copytree(release.path, work / f"site{GITHUB_PATH}0.6.0")
    routes = {
        "github.com:443": serve(work / "site").port,
        "tuf-repo-cdn.sigstore.dev:443": tuf.server.port,
    }
    proxy = new_proxy(routes)
    app.env |= {"HTTPS_PROXY": proxy.url, "QUEEN_SUPERVISOR_TUF_URL": None}
    return proxy


def trust_root_named(app):
    """A verdict names any trust root but Sigstore's own."""
    return app.queen("verify", "--json").ok().json["trust_root"]


def test_an_update_is_kept_and_used_offline(app, tuf, release, work):
    app.install(*release.signed).fails(78, "settings.invalid", "queen trust-update")
    result = (
        app.queen("trust-update", "--json", env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": "t"}).ok().json
    )
    assert result["changed"] and result["trusted_root"].startswith(str(work / KEPT))
    assert all("Authorization" not in headers for _, headers in tuf.server.requests)
    assert not app.queen("trust-update", "--json").ok().json["changed"]
    tuf.server.requests.clear()
    app.install(*release.signed).ok()
    assert tuf.server.requests == [] and trust_root_named(app) == result["trusted_root"]
    public = {"QUEEN_SUPERVISOR_TUF_ROOT": None}
    app.install(*release.signed, env=public).fails(65, "signature.unknown_log")


def test_roots_update_serves_an_install_in_another_users_app(app, tuf, release, work):
    needs.commands_for_other_users()
    (work / "home").mkdir(0o700)
    app.queen("trust-update").ok()
    chown_tree(app.path, needs.STRANGER)
    app.install(*release.signed).ok()
    (state,) = (work / KEPT).rglob("tuf.json")
    state.write_text("{")
    app.install(*release.signed, "--force").fails(65, "signature.trust_root", state)


def test_output_is_for_an_air_gap_and_keeps_nothing(app, tuf, release, work):
    app.queen("trust-update", "--output", "root.json").ok()
    assert not (work / "home").exists()
    app.install(*release.signed, "--trusted-root", "root.json").ok()


def test_rotation_of_tuf_keys_and_of_the_log(app, tuf, release):
    app.queen("trust-update").ok()
    release.forge = Forge()
    release.sign()
    app.install(*release.signed).fails(65, "signature.unknown_log", "queen trust-update")
    tuf.rotate()
    tuf.rotate()
    tuf.publish(release.forge.trusted_root())
    tuf.server.on("4.root.json", status(403))
    assert app.queen("trust-update", "--json").ok().json["tuf_root_version"] == 3
    app.install(*release.signed).ok()


def expired(tuf):
    tuf.publish(Forge().trusted_root(), days=-1)


def rolled_back(tuf):
    tuf.version = 0
    tuf.publish(Forge().trusted_root())


def taken_over(tuf):
    tuf.rotate(signed_by_old=False)
    tuf.publish(Forge().trusted_root())


def altered(tuf):
    tuf.publish(Forge().trusted_root())
    flip_a_byte(tuf.target)


@pytest.mark.parametrize(
    ("spoil", "code", "cause"),
    [
        (expired, "signature.tuf", "expired"),
        (rolled_back, "signature.tuf", "BadVersionNumber"),
        (taken_over, "signature.tuf", "UnsignedMetadata"),
        (altered, "signature.tuf", "HashMismatch"),
        (lambda tuf: tuf.publish(b"{}", name="other.json"), "signature.tuf", "has no"),
        (lambda tuf: tuf.publish(b"{}"), "signature.trust_root", "not a usable"),
    ],
)
def test_a_bad_repository_changes_nothing(app, tuf, publisher, work, spoil, code, cause):
    tuf.publish(publisher.trusted_root.read_bytes())
    app.queen("trust-update").ok()
    before = snapshot(work / KEPT)
    spoil(tuf)
    app.queen("trust-update").fails(65, code, cause)
    app.queen("trust-update", "--output", "root.json").fails(65, code)
    assert snapshot(work / KEPT) == before and not (app.path / "root.json").exists()


def test_faults_of_the_network_keep_their_codes(app, tuf):
    (tuf.folder / "timestamp.json").unlink()
    app.queen("trust-update").fails(69, "unavailable.tuf")
    tuf.server.on("2.root.json", status(400), times=1)
    app.queen("trust-update").fails(69, "unavailable.http")
    tuf.server.on("timestamp", status(403), times=1)
    app.queen("trust-update").fails(69, "unavailable.access")
    tuf.server.on("timestamp", trickle_headers)
    app.queen("trust-update", "--timeout", "1").fails(75, "temporary.timeout")


@pytest.mark.parametrize("name", ["", "trusted_root.json", "tuf.json"])
def test_a_kept_root_that_others_can_change_is_not_used(app, tuf, release, name):
    kept = os.path.dirname(app.queen("trust-update", "--json").json["trusted_root"])
    os.chmod(os.path.join(kept, name), 0o777)
    app.install(*release.signed).fails(73, "filesystem.writable")


def test_a_kept_root_of_another_user_is_not_used(app, tuf, release):
    needs.root()
    os.chown(app.queen("trust-update", "--json").json["trusted_root"], needs.STRANGER, -1)
    app.install(*release.signed).fails(73, "filesystem.owner")


def test_the_newer_of_the_shipped_and_the_refreshed_root_is_used(app, tuf, release, work):
    kept = os.path.dirname(app.queen("trust-update", "--json").json["trusted_root"])
    state = shutil.copytree(kept, work / KEPT / "sigstore") / "tuf.json"
    app.env["QUEEN_SUPERVISOR_TUF_ROOT"] = None
    app.install(*release.signed).fails(65, "signature.unknown_log", "came with this tool")
    edit_json(state, root_version=1000)
    app.install(*release.signed).ok()
    assert trust_root_named(app) is None
    state.write_text("{")
    app.install(*release.signed, "--force").fails(65, "signature.trust_root", "Remove that file")


def test_kept_metadata_cannot_name_a_file_elsewhere(app, tuf, work):
    kept = os.path.dirname(app.queen("trust-update", "--json").json["trusted_root"])
    with open(f"{kept}/tuf.json", "w") as file:
        json.dump({"root_version": 1, "metadata": {f"{work}/planted.json": "x"}}, file)
    app.queen("trust-update").ok()
    assert not (work / "planted.json").exists()


def test_an_install_from_queen_refreshes_first(app, github, work):
    named = "according to the trust root trusted_root.json from https://tuf-repo-cdn.sigstore.dev"
    assert named in app.install("--dry-run", "--verbose").ok().err
    assert not (work / "home").exists()
    assert app.install().ok().err == ""
    assert "tuf-repo-cdn.sigstore.dev:443" in github.paths and (work / KEPT).exists()


def test_it_does_so_without_a_writable_home_too(app, github):
    app.install(env={"HOME": "/dev/null"}).ok()


def test_it_goes_on_with_the_root_it_has_if_the_refresh_fails(app, github, tuf):
    app.queen("trust-update").ok()
    tuf.server.on("/", trickle_headers)
    note = app.install("--timeout", "2").ok().err
    assert re.search(r"could not be refreshed: cannot download \S+ within [0-2]\b[.\d]* s", note)


def test_sigstores_own_first_root_does_not_accept_another_repository(app, github, tuf):
    app.queen("trust-update", env={"QUEEN_SUPERVISOR_TUF_ROOT": None}).fails(65, "signature.tuf")
    assert tuf.server.paths[0].endswith(".root.json")


def test_a_given_root_a_key_or_a_pin_needs_no_refresh(app, github, publisher, release, work):
    app.install("--key", Key(work / "key.pub").path).fails(65, "signature.signer")
    app.install("--trusted-root", publisher.trusted_root).ok()
    app.install("--manifest-sha256", release.pin, "--force").ok()
    assert set(github.paths) == {"github.com:443"}


def test_root_with_another_users_home_neither_reads_nor_litters_it(app, tuf, release, work):
    needs.root()
    (work / "home").mkdir()
    os.chown(work / "home", needs.STRANGER, -1)
    app.queen("trust-update").fails(73, "filesystem.no_home")
    assert os.listdir(work / "home") == []
