"""The next release installs with no request, and nothing in the cache is trusted."""

import os
import shutil

import pytest

from queen_installer.supply import cache as limits
from support import needs
from support.app import SCRIPTS, finish, flip_a_byte, snapshot
from support.publisher import BUNDLE, FOREIGN, MANIFEST, member, tar_gz
from support.strace import tracing


@pytest.fixture
def cache(work):
    (work / "home").mkdir()
    return work / "home/.cache/queen-supervisor-installer"


@pytest.fixture
def deploy(app, new_app, server, cache):
    """Install in a new release, and return the paths that were requested."""
    numbers = iter(range(100))

    def deploy(*options, **how):
        release = new_app(f"deploys/{next(numbers)}")
        release.env = app.env
        if app.lock.exists():
            shutil.copy(app.lock, release.lock)
        server.requests.clear()
        release.install("--base-url", server.url, *options, **how).ok()
        assert release.launch("--tag").ok().out == "genuine\n"
        return len(server.requests)

    return deploy


def test_the_next_release_makes_no_request_however_it_is_trusted(app, deploy, release):
    assert [deploy(), deploy(), deploy("--manifest-sha256", release.pin)] == [3, 0, 0]
    app.queen("lock", *release.signed).ok()
    assert [deploy(), deploy("--force"), deploy("--no-cache")] == [0, 1, 1]


@pytest.mark.parametrize("spoil", [os.unlink, flip_a_byte])
def test_a_version_that_was_published_again_is_fetched_again(deploy, cache, release, spoil):
    deploy()
    spoil(*cache.glob("*.tar.gz"))
    release.replace_archive(tar_gz(member("queen-supervisor", release.binary, mode=0o755)))
    assert [deploy(), deploy()] == [3, 0]


def test_a_target_that_was_published_later_is_found(app, deploy, release, server):
    archive = release.archive(FOREIGN)
    archive.rename(later := archive.with_name("later"))
    release.publish()
    deploy()
    later.rename(archive)
    release.publish()
    app.install("--base-url", server.url, "--target", FOREIGN).ok()


def test_a_local_archive_is_held_to_the_cached_manifest_only_if_it_fits(deploy, release):
    deploy()
    assert deploy("--archive", release.archive()) == 0
    release.replace_archive(tar_gz(member("queen-supervisor", release.binary, mode=0o755)))
    assert deploy("--archive", release.archive()) == 2


def test_a_pinned_manifest_is_not_fetched_again_with_its_archive(deploy, cache, release):
    deploy()
    os.unlink(*cache.glob("*.tar.gz"))
    assert deploy("--manifest-sha256", release.pin) == 1


def test_a_manifest_that_was_cached_by_a_pin_has_shown_no_signature(deploy, release):
    assert [deploy("--manifest-sha256", release.pin), deploy(), deploy()] == [2, 2, 0]


def test_nothing_is_cached_unless_it_was_downloaded_and_may_be(app, deploy, release, cache, server):
    deploy("--no-cache")
    app.install("--base-url", server.url, "--dry-run").ok()
    app.install(*release.signed).ok()
    assert not cache.exists()
    app.install("--no-cache", "--cache-dir", cache).fails(2, "usage.invalid")


@pytest.mark.parametrize("suffix", ["tar.gz", "manifest", "bundle"])
@pytest.mark.parametrize(
    "spoil",
    [flip_a_byte, lambda p: (p.unlink(), os.mkfifo(p)), lambda p: os.truncate(p, 2**32)],
    ids=["edited", "pipe", "huge"],
)
def test_a_spoiled_file_is_passed_over_and_replaced(deploy, cache, suffix, spoil):
    deploy()
    spoil(*cache.glob(f"*.{suffix}"))
    assert deploy() > 0
    assert deploy() == 0


def test_nothing_of_a_longer_copy_is_left_in_the_archive_that_is_kept(app, deploy, cache, server):
    deploy()
    (cached,) = cache.glob("*.tar.gz")
    genuine = cached.read_bytes()
    cached.write_bytes(genuine + b"more")
    app.install("--base-url", server.url).ok()
    assert [path.read_bytes() for path in app.folder().glob("*.tar.gz")] == [genuine]


@pytest.mark.parametrize("suffix", ["tar.gz", "manifest", "bundle"])
def test_a_file_that_cannot_be_closed_fails_no_install(deploy, cache, suffix, work):
    needs.program("strace")
    deploy()
    failing = tracing(work / "trace", "close:error=EIO:when=1", calls="close")
    deploy(wrap=[*failing, "-P", *cache.glob(f"*.{suffix}")])
    assert "(INJECTED)" in (work / "trace").read_text()


def test_a_whole_release_of_an_attackers_in_the_cache_is_not_used(deploy, cache, publisher):
    deploy()
    theirs = publisher.release(tag="theirs", folder="theirs")
    theirs.sign("mallory@example.test")
    for suffix, path in (
        ("tar.gz", theirs.archive()),
        ("manifest", theirs.manifest),
        ("bundle", theirs.bundle),
    ):
        shutil.copy(path, *cache.glob(f"*.{suffix}"))
    assert deploy() == 3


def test_a_file_that_is_named_is_read_and_another_source_is_asked(
    app, deploy, server, release, serve
):
    deploy()
    assert deploy("--archive", f"{server.url}/{release.archive().name}") == 3
    assert deploy("--bundle", f"{server.url}/{release.bundle.name}") == 2
    other = serve(release.path)
    app.install("--base-url", other.url).ok()
    assert other.paths[0] == f"/{MANIFEST}"


def test_files_kept_in_queens_place_count_as_cached(app, release, server):
    app.install(*release.signed, "--install-path", app.queens_tree).ok()
    app.install("--base-url", server.url).ok()
    assert server.requests == [] and app.binary.exists()


def test_it_is_bounded_and_removes_only_its_own_files(deploy, cache):
    cache.mkdir(parents=True)
    for number in range(limits.MAX_FILES):
        (cache / f"{number:064x}.manifest").touch()
    deploy()
    assert len(os.listdir(cache)) == limits.MAX_FILES
    for name in ("notes", f"{'a' * 64}.tar.gz", f".{'a' * 64}.tar.gz.partial"):
        (cache / name).touch()
    os.truncate(cache / "notes", limits.MAX_BYTES)
    os.truncate(cache / f"{'a' * 64}.tar.gz", limits.MAX_BYTES)
    deploy("--force")
    assert {name for name in os.listdir(cache) if "aaaa" in name or name == "notes"} == {"notes"}
    assert deploy() == 0


@pytest.mark.parametrize("home", ["/dev/null", "missing"])
def test_with_no_writable_home_it_installs_without(deploy, work, home):
    assert [deploy(env={"HOME": work / home}) for _ in range(2)] == [3, 3]
    assert not (work / "missing").exists()


def test_a_cache_that_cannot_be_written_is_mentioned_only_if_it_was_named(
    app, server, release, cache
):
    cache.parent.touch()
    words = ("--base-url", server.url, "--force")
    assert "not cached" not in app.install(*words).ok().err
    assert "not cached" in app.install(*words, "--cache-dir", cache).ok().err


def test_the_folder_can_be_named_and_root_litters_no_other_users_home(deploy, work, cache):
    named = {"QUEEN_SUPERVISOR_CACHE_DIR": work / "elsewhere"}
    assert [deploy(env=named), deploy(env=named)] == [3, 0]
    needs.root()
    os.chown(work / "home", needs.STRANGER, -1)
    deploy()
    assert os.listdir(work / "home") == []


def test_parallel_releases_share_one_cache(app, new_app, server, cache, release):
    apps = [new_app(f"deploys/{number}") for number in range(8)]
    install = (
        SCRIPTS / "queen",
        "supervisor-install",
        "--base-url",
        server.url,
        "--manifest-sha256",
        release.pin,
    )
    for process in [each.start(*install, env=app.env) for each in apps]:
        finish(process).ok()
    assert all(snapshot(each.tree) == snapshot(apps[0].tree) for each in apps)
    assert len(os.listdir(cache)) == 2


def test_only_the_files_that_were_downloaded_bring_an_archive_into_it(app, release, server, cache):
    app.install("--base-url", server.url, "--archive", release.archive()).ok()
    assert sorted(path.suffix for path in cache.iterdir()) == [".bundle", ".manifest"]
    app.install(
        *release.signed, "--archive", f"{server.url}/{release.archive().name}", "--force"
    ).ok()
    assert len(list(cache.glob("*.tar.gz"))) == 1


def test_a_local_source_is_read_even_if_its_files_were_kept(app, release):
    app.install(*release.signed, "--install-path", app.queens_tree).ok()
    flip_a_byte(release.manifest)
    app.install(*release.signed).fails(65, "signature.invalid")


def test_an_install_by_a_pin_keeps_no_unchecked_bundle_from_it(app, deploy, release, server):
    deploy()
    app.install("--base-url", server.url, "--manifest-sha256", release.pin).ok()
    assert not (app.folder() / BUNDLE).exists()


def test_an_install_by_a_lock_keeps_the_locks_bundle_though_the_manifest_is_cached(
    app, deploy, release, server
):
    deploy()
    app.queen("lock", *release.signed).ok()
    app.install("--base-url", server.url).ok()
    assert (app.folder() / BUNDLE).read_bytes() == release.bundle.read_bytes()
