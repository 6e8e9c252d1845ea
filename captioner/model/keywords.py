"""A photo's keywords, from the names that the model ranks for it and those that its caption uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from weakref import finalize

from captioner.model.names import MOST_WORDS, Names, Ranking

MOST_KEYWORDS = 10
# These were chosen on things/val and COCO val.
LEAST_CHANCE = 0.05
MENTION = 0.3
"""What a word of the caption counts for, beside the ranking's chances."""
KIND_DISCOUNT = 0.8
"""In the order alone, so that "flamingo" comes before "bird" unless the model is torn between birds."""


def _listed(text: str) -> frozenset[str]:
    return frozenset(re.split(r",\s+", text))


# Headings in the list of names, and words that fill out captions. Nobody looks for a photo by them.
VAGUE = _listed(
    """accessory, area, body of water, body part, cover, decoration, device, equipment, event, fixture,
    ground, hardware, material, object, outfit, part, photo, photograph, picture, pile, place, product,
    scene, sea creature, show, stand, structure, venue"""
)
# In a caption these are more often a colour, a material, a verb or a part of something else.
AMBIGUOUS = _listed(
    """brick, concrete, cream, dirt, face, fire, fly, game, glass, gold, head, leg, light, mouth, orange,
    school, silver, stone, turquoise"""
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
        "person": "|".join([*PEOPLE.values(), "person|people|(ball|tennis|soccer|hockey) players?"]),
        **PEOPLE,
        "black and white": "black and white (photo|picture)",
    }.items()
}


def keywords(names: Names, ranking: Ranking, text: str) -> list[str]:
    """Best first. A kind gathers the chances of the names under it, so "bird" comes beside "flamingo"."""
    text = text.lower()
    said = dict.fromkeys(_names_in(text, names), MENTION)
    chances = defaultdict[int, float](float)
    merits = defaultdict[int, float](float)
    for number, chance in (
        *zip(ranking.names.tolist(), ranking.chances.tolist(), strict=True),
        *said.items(),
    ):
        for level, each in enumerate(_lineage(number, names)):
            chances[each] += chance
            merits[each] += chance * KIND_DISCOUNT**level

    likely = sorted(
        (each for each in chances if chances[each] >= LEAST_CHANCE), key=lambda each: -chances[each]
    )
    found = {names.entries[number].usual: merits[number] for number in _without_rivals(likely, said, names)}
    if names:  # a model without them may not write English
        found |= {keyword: MENTION for keyword, pattern in _PHRASES.items() if pattern.search(text)}
    return sorted((word for word in found if word not in VAGUE), key=lambda word: -found[word])[
        :MOST_KEYWORDS
    ]


def _without_rivals(likely: list[int], said: Iterable[int], names: Names) -> list[int]:
    """A second sort of finch is a second guess at the same bird, unless the caption names it too."""
    leaders = {names.entries[number].kind: number for number in reversed(likely)}
    kept = {*leaders.values(), *(each for number in said for each in _lineage(number, names))}

    def is_rival(number: int) -> bool:
        kind = names.entries[number].kind
        return number not in kept and kind >= 0 and names.entries[kind].usual not in VAGUE

    return [number for number in likely if not any(map(is_rival, _lineage(number, names)))]


def _lineage(number: int, names: Names) -> Iterator[int]:
    while number >= 0:
        yield number
        name = names.entries[number]
        number = -1 if name.usual in SEVERAL_MEANINGS else name.kind


def _names_in(text: str, names: Names) -> Iterator[int]:
    """The longest first, so that a hot dog is no dog."""
    words, numbers = re.findall(r"[\w'-]+", text), _numbers_by_form(names)
    while words:
        size = next((size for size in range(MOST_WORDS, 1, -1) if " ".join(words[:size]) in numbers), 1)
        number, words = numbers.get(" ".join(words[:size])), words[size:]
        if number is not None and names.entries[number].usual not in AMBIGUOUS:
            yield number


_known_forms: dict[int, dict[str, int]] = {}


def _numbers_by_form(names: Names) -> dict[str, int]:
    """Kept for as long as `names` is, which cannot be hashed."""
    if id(names) not in _known_forms:
        _known_forms[id(names)] = {form.lower(): place // 2 for place, form in enumerate(names.forms) if form}
        finalize(names, _known_forms.pop, id(names), None)
    return _known_forms[id(names)]
