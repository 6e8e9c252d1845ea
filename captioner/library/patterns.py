"""Patterns that no shell has expanded: in quotes, in Python, or on Windows."""

import glob
import os
import re
from pathlib import Path

from captioner.errors import UsageError
from captioner.io.urls import is_url, path_or_url, without_secrets

SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tzst")
MAX_EXPANSIONS = 1_000_000


def is_shard(name: str) -> bool:
    return name.lower().endswith(SHARD_SUFFIXES)


def expanded(given: str | os.PathLike[str]) -> list[Path | str]:
    """Local paths, and URLs whose wildcards are left for their own file system."""
    found: list[Path | str] = []
    for each in map(path_or_url, _without_braces(os.fspath(given))):
        found += _matches(each) if isinstance(each, Path) else [each]
    return found


def _without_braces(text: str) -> list[str]:
    if "{" not in text or os.path.lexists(text):
        return [text]
    import bracex

    try:
        # A backslash separates folders on Windows, and escapes nothing.
        return bracex.expand(text if is_url(text) else text.replace("\\", "\\\\"), limit=MAX_EXPANSIONS)
    except bracex.ExpansionLimitException:
        raise UsageError(
            f"{without_secrets(text)}: stands for more than {MAX_EXPANSIONS:,} names; give fewer at a time"
        ) from None


def _matches(path: Path) -> list[Path]:
    """Brackets are part of a name, as on Windows, unless they pick shards."""
    if not re.search(r"[*?\[]|^~", str(path)) or os.path.lexists(path):
        return [path]
    text = os.path.expanduser(path)  # noqa: PTH111
    found = glob.glob(text.replace("[", "[[]"), recursive=is_shard(text))  # noqa: PTH207
    if not found and is_shard(text):
        found = glob.glob(text, recursive=True)  # noqa: PTH207
    return [Path(match) for match in sorted(found)] or [path]
