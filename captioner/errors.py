"""Faults that a user can act on. Each message is one line: the file, the cause and the remedy."""


class CaptionerError(Exception):
    """Some input could not be used. The command exits with status 1."""


class UsageError(CaptionerError, ValueError):
    """The request itself is wrong. The command exits with status 2."""


class DamagedGraphError(CaptionerError):
    """Raised where the model's folder is not known, for a caller to name it."""


class PhotoError(CaptionerError):
    """One photo could not be read; others may still be."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


def how_to_install(extra: str) -> str:
    # By its folder, since a package of this name on an index would be someone else's.
    return f'In the project\'s folder, run: pip install ".[{extra}]"'
