"""Reading the model-written lists of names in `lists/`.

A line is a kind, a colon and its names. A name is `singular`, or `singular/plural` where the plural is not
regular, with `-` for a form that does not exist. A name that is listed twice keeps its first kind.
"""

from pathlib import Path

from captioner.model.english import plural
from captioner.model.names import Name, Names

LISTS = Path(__file__).parent / "lists"
ORDER = ("things", "animals", "food", "plants", "places", "media")


def read_names() -> Names:
    listed: dict[str, tuple[str, str, str]] = {}
    for line in (line for topic in ORDER for line in (LISTS / f"{topic}.txt").read_text().splitlines()):
        kind, _, names = line.partition(": ")
        for name in filter(None, names.split(", ")):
            one, _, several = name.partition("/")
            one, several = (form.strip("-") for form in (one, several or plural(one)))
            listed.setdefault(one or several, (one, several, kind))
    for _, _, kind in list(listed.values()):
        listed.setdefault(kind, (kind, plural(kind), ""))
    numbers = {name: number for number, name in enumerate(listed)}
    # No two forms are spelled alike, so "deer" has no plural here, and "glasses" is not one of "glass".
    return Names(
        [
            Name(one, "" if one and several in listed else several, numbers.get(kind, -1))
            for one, several, kind in listed.values()
        ]
    )
