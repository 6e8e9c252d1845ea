"""A photo's keywords, from the names that the model ranks for it and those that its caption uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from captioner.model.names import MOST_WORDS, Name, Names, Ranking

MOST_KEYWORDS = 10
# These were chosen on things/val and COCO val.
LEAST_CHANCE = 0.07
LEAST_CHANCE_WITHIN_A_KIND = 0.15
"""Higher, since "dog" already says most of what a guess at the breed would."""
MENTION = 0.3
"""In the order, what a word of the caption counts for beside the ranking's chances."""
KIND_DISCOUNT = 0.8
"""So that "flamingo" comes before "bird" unless the model is torn between birds."""


def _listed(text: str) -> frozenset[str]:
    return frozenset(re.split(r",\s+", text))


# Headings in the list of names, and words that fill out captions. Nobody looks for a photo by them.
VAGUE = _listed(
    """accessory, area, body of water, body part, cover, decoration, device, equipment, event, fixture,
    ground, hardware, material, object, outfit, part, photo, photograph, picture, pile, place, product,
    scene, sea creature, show, stand, structure, venue"""
)
# The list gives a name one kind, but water is seldom a drink, and a bat may be a baseball player's.
SEVERAL_MEANINGS = _listed("bat, cord, crane, cricket, horn, keyboard, mouse, pitcher, strap, tank, water")
# The names hold no people. Age and sex are the caption's guess, so "person" always goes with them.
PEOPLE = {
    "man": "man|men",
    "woman": "woman|women",
    "child": "child|children|boys?|girls?|kids?",
    "crowd": "crowd of people",
}
_PHRASES = {
    keyword: re.compile(rf"\b({pattern})\b")
    for keyword, pattern in {
        "person": "|".join([*PEOPLE.values(), r"person|people|(\w*ball|tennis|soccer|hockey) players?"]),
        **PEOPLE,
        "black and white": "black and white (photo|picture)",
    }.items()
}


def keywords(names: Names, ranking: Ranking, text: str) -> list[str]:
    """Best first. A kind gathers the chances of the names under it, so "bird" comes beside "flamingo"."""
    text = text.lower()
    chances, merits = defaultdict[Name, float](float), defaultdict[Name, float](float)
    for number, chance in zip(ranking.names.tolist(), ranking.chances.tolist(), strict=True):
        for level, name in enumerate(_with_kinds(names.entries[number], names)):
            chances[name] += chance
            merits[name] += chance * KIND_DISCOUNT**level
    kept = {name for name, chance in chances.items() if chance >= _least_chance(name, names)}
    # Only among the ranked names: where the ranking does not back a word of the caption, half are wrong.
    for said in _named_in(text, chances):
        for level, name in enumerate(_with_kinds(said, names)):
            kept.add(name)
            merits[name] += MENTION * KIND_DISCOUNT**level

    found = {name.usual: merit for name, merit in merits.items() if name in kept and name.usual not in VAGUE}
    if names:  # a model without them may not write English
        found |= {keyword: MENTION for keyword, pattern in _PHRASES.items() if pattern.search(text)}
    return sorted(found, key=lambda word: -found[word])[:MOST_KEYWORDS]


def _least_chance(name: Name, names: Names) -> float:
    has_kind = name.kind >= 0 and names.entries[name.kind].usual not in VAGUE
    return LEAST_CHANCE_WITHIN_A_KIND if has_kind else LEAST_CHANCE


def _with_kinds(name: Name, names: Names) -> Iterator[Name]:
    yield name
    if name.kind >= 0 and name.usual not in SEVERAL_MEANINGS:
        yield from _with_kinds(names.entries[name.kind], names)


def _named_in(text: str, candidates: Iterable[Name]) -> set[Name]:
    """The longest name first, so that a teddy bear is no bear."""
    by_form = {form.lower(): name for name in candidates for form in (name.singular, name.plural)}
    words, found = re.findall(r"[\w'-]+", text), set()
    while words:
        size = next((size for size in range(MOST_WORDS, 1, -1) if " ".join(words[:size]) in by_form), 1)
        if name := by_form.get(" ".join(words[:size])):
            found.add(name)
        words = words[size:]
    return found
