"""Errors, grouped by what the caller can do. A code is for users; our code catches a class."""

from __future__ import annotations

from queen_manifests.codes import Code


class QueenError(Exception):
    """What failed and where (`message`), and what to do (`hint`)."""

    exit_code = 70

    def __init__(self, code: Code, message: str, hint: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint


class CheckFailed(QueenError):
    """A check ran and failed, or the master refused a control."""

    exit_code = 1


class UsageError(QueenError):
    """The command line is wrong."""

    exit_code = 2


class Untrusted(QueenError):
    """Something is damaged, or is not what was signed. Trying again will not help."""

    exit_code = 65


class Unavailable(QueenError):
    """There is no such release, file, access or host."""

    exit_code = 69


class FileSystemError(QueenError):
    """The file system is unsafe, or refuses."""

    exit_code = 73


class TemporaryError(QueenError):
    """A network fault or a busy folder, which is worth another try."""

    exit_code = 75


class SettingsError(QueenError):
    """The settings or the app's files are wrong, or disagree."""

    exit_code = 78


class BadSignature(Untrusted):
    """The manifest's signature is missing or does not hold."""


class WrongSigner(BadSignature):
    """The bundle is not by the expected signer."""


class NoSignature(BadSignature):
    """There is no bundle to check."""


class UnknownRoot(BadSignature):
    """The bundle cannot be checked against the trust root at hand."""


class NoVerifier(Unavailable):
    """This copy of the program has no library to check a signature with."""


class WrongArchive(Untrusted):
    """An archive does not have the manifest's digest."""


class LockDamaged(Untrusted):
    """The app's lock cannot be read, and may be written again."""


class NotInstalled(Unavailable):
    """The install tree has no engine of the wanted version and target."""


class AccessRefused(Unavailable):
    """A source has refused to give a file."""


class WrongOwner(FileSystemError):
    """A file or folder belongs to a user who is not trusted here."""


class Unreadable(FileSystemError):
    """A file or folder is there, but cannot be opened."""


class UnknownClient(SettingsError):
    """`composer.lock` names a client whose engine we do not know."""


class NoVersion(SettingsError):
    """Nothing says which engine the app needs."""


class ForeignSetting(SettingsError):
    """Root was given a setting by a file that another user can change."""


class VersionConflict(SettingsError):
    """Two places name different versions of the engine."""


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on instead of showing."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """Quote a value from outside for a message, cut to a length that can be read."""
    return repr(text if len(text) <= 200 else text[:200] + "...")
