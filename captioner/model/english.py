"""The little English that captions need: plurals, and "a" or "an"."""

import re

IRREGULAR_PLURALS = {
    "man": "men",
    "woman": "women",
    "child": "children",
    "person": "people",
    "foot": "feet",
    "tooth": "teeth",
    "mouse": "mice",
    "goose": "geese",
    "knife": "knives",
    "wife": "wives",
}

_SOUNDS_LIKE_A_VOWEL = re.compile(r"hour|herb|heirloom|x-|[FHLMNRSX](?![a-z])|(?i:[aeiou])")
_SOUNDS_LIKE_A_CONSONANT = re.compile(
    r"eu|ewe|one\b|u[bcfhjklnrstv][aeiou]|u(?![a-z])|usb|ufo", re.IGNORECASE
)


def plural(noun: str) -> str:
    if noun in IRREGULAR_PLURALS:
        return IRREGULAR_PLURALS[noun]
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "z", "ch", "sh")) else f"{noun}s"


def article(noun: str) -> str:
    return "an" if _SOUNDS_LIKE_A_VOWEL.match(noun) and not _SOUNDS_LIKE_A_CONSONANT.match(noun) else "a"
