"""Characters beyond ASCII: how COCO's tokenizer treats them, and where following it would be wrong.

The ranges were found by giving each character to that tokenizer.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

# Stand-ins that the tokenizer's rules can name, since `re` has no Unicode categories.
MARK, SYMBOL, HYPHEN, SMALL_DIGIT = "\ue000", "\ue001", "\ue002", "\ue003"

_COCO_MARKS = re.compile(
    "[\u0300-\u036f\u0483-\u0487\u0591-\u05c7\u0615-\u065e\u0670\u06d6-\u07f3\u0900-\u0903\u093c-\u094e"
    "\u0951-\u0955\u0962-\u09e3\u0a01-\u0a4d\u0a81-\u0acd\u0b82-\u0bcd\u0c01-\u0c03\u0c3e-\u0c56"
    "\u0d3e-\u0d48\u0e31-\u0ecd]"
)
_LIKE_MARKS = re.compile(
    "[\u02c2-\u02ff\u0375\u0384\u0385\u03f6\u055a-\u055f\u06dd\u06de\u06e9\u06fd\u06fe\u070f]"
)
_DECORATIONS = re.compile("[\u20d0-\u20ff\ufe00-\ufe0f\U000e0100-\U000e01ef]")
"""Marks that only choose how a symbol looks."""
_SYMBOLS = re.compile(
    "[\xa1-\xf7\u037e\u0387\u0589\u05be-\u05f4\u0600-\u0603\u0606-\u060c\u061b\u061e\u061f\u066a\u066d\u06d4"
    "\u0700-\u070d\u07f6-\u07f8\u0964\u0965\u0e3f\u0e4f\u1fbd\u2016\u2017\u201a\u201f-\u2023\u2030-\u2038\u203b"
    "\u203e-\u2042\u2044\u2070-\u208e\u20a0\u20a4\u20ac\u2100-\u214f\u2153-\u215e\u2190-\u2bff"
    "\uff04\uff0b\uff1c-\uff1e\uffe0\uffe1\uffe5\uffe6]"
)
"""Tokens of their own. All other symbols and punctuation, emoji among them, only separate words."""

# Chinese characters and kana.
_CHARACTER = re.compile(
    "[\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3105-\u312f\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U0003ffff][\u3099\u309a\uff9e\uff9f]?"
)
# Thai, Lao, Burmese and Khmer, which data sets give either as written or cut into words.
_UNSPACED = re.compile("[\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff]+")
_LONGEST_MEAN_WORD = 10


@cache
def _stand_in(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii() or character == "\xa0" or category[0] == "L" or category == "Nd":
        return character
    if _is_mark(character) or _LIKE_MARKS.match(character):
        return MARK
    if character in "\u058a\u2010\u2011":
        return HYPHEN
    if category == "No" and unicodedata.decomposition(character).startswith(("<super> 003", "<sub> 003")):
        return SMALL_DIGIT
    if _CHARACTER.match(character) or _SYMBOLS.match(character):
        return SYMBOL
    return " "


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" and not _DECORATIONS.match(character)


def shape(text: str) -> str:
    """The text with a stand-in for each mark and symbol, and a space for each that is dropped."""
    return text if text.isascii() else "".join(map(_stand_in, text))


def space_characters(text: str) -> str:
    """Each Chinese character and kana as a word, as sacrebleu has it. COCO takes a sentence for one."""
    return _CHARACTER.sub(r" \g<0> ", text)


def lacks_spaces(texts: Iterable[str]) -> bool:
    """Whether their Thai, Lao, Burmese or Khmer runs on for longer than words do."""
    runs = [len(run) for text in texts if not text.isascii() for run in _UNSPACED.findall(text)]
    return sum(runs) > _LONGEST_MEAN_WORD * len(runs)


def space_letters(text: str) -> str:
    """Each letter of those four scripts, with its marks, as a word."""
    return _UNSPACED.sub(lambda run: "".join(c if _is_mark(c) else f" {c}" for c in run[0]) + " ", text)


def departures(texts: Sequence[str], by_letter: bool) -> list[str]:
    """The ways in which these texts' tokens are, on purpose, not COCO's."""
    used = set().union(*(text for text in texts if not text.isascii()))
    found = {
        "characters": by_letter or any(map(_CHARACTER.match, used)),
        "marks": any(_is_mark(character) and not _COCO_MARKS.match(character) for character in used),
    }
    return [name for name, applies in found.items() if applies]
