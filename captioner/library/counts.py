"""What came of a run over many photos."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from captioner.images.formats import EXTRAS
from captioner.records.text import one_line

_KINDS_SHOWN = 8


@dataclass
class Counts:
    """As a string, it is the command's summary."""

    captioned: int = 0
    done: int = 0
    """Photos that needed no new caption."""
    failed: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    """Files that are not photos, by kind."""
    unsure: int = 0
    """Of those captioned."""
    given_sidecar: int = 0
    """Of those done, the ones whose missing sidecar was written from a caption that they had."""
    updated: int = 0
    """Of those done, the ones whose other files followed a correction, a new name or a new template."""
    given_keywords: int = 0
    """Of those done, the ones that kept their text and got keywords."""
    unshaped: int = 0
    """Photos whose sidecar is a person's, and so was left without the template."""
    from_sidecars: int = 0
    """New records that hold a person's text from another file, and not the model's."""
    conflicts: int = 0
    """Photos for which people have written different texts."""
    saved: int = 0
    """Texts that were replaced although the model is not known to have written them."""
    saved_in: Path | str | None = None

    def __str__(self) -> str:
        common = self.passed_over.most_common(_KINDS_SHOWN)
        rest = self.passed_over.total() - sum(count for _, count in common)
        parts = [
            _part(self.captioned, "captioned", {"unsure": self.unsure}),
            _part(
                self.done,
                "already done",
                {
                    "given a sidecar": self.given_sidecar,
                    "given keywords": self.given_keywords,
                    "updated": self.updated,
                },
            ),
            _part(self.failed, "failed", {}),
            _part(self.passed_over.total(), "passed over", dict([*common, ("other", rest)])),
        ]
        notes = {
            "recorded with a person's text in place of the model's": self.from_sidecars,
            "with different texts by people, all kept": self.conflicts,
            "with a person's sidecar, left without the template": self.unshaped,
            f"replaced text{'' if self.saved == 1 else 's'} saved in {shown(str(self.saved_in))}": self.saved,
        }
        remedies = [
            f'pip install ".[{extra}]" reads {kind}'
            for kind, extra in EXTRAS.items()
            if self.passed_over[kind]
        ]
        return "; ".join([", ".join(parts), *_counted(notes), *remedies])


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{count:,} {one_line(label)}" for label, count in counts.items() if count]


def _part(count: int, label: str, details: dict[str, int]) -> str:
    detail = ", ".join(_counted(details))
    return f"{count:,} {label}" + (f" ({detail})" if detail else "")


def shown(path: str) -> str:
    """Short where it can be, and with nothing in it that a terminal would obey."""
    return one_line(path.removeprefix(f"{Path.cwd()}{os.sep}"))
