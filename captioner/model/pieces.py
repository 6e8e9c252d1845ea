"""Text to pieces and back, with nothing lost but extra spaces.

A piece is a word, a punctuation mark, or one letter of a script that has no spaces. One with no space before
it starts with `GLUE`. Most captions are sentences, so a first capital and a last full stop cost no piece;
a caption that lacks them has the piece `LOWER` or `BARE`.
"""

import re
import unicodedata
from collections.abc import Sequence

GLUE = "##"
LOWER, BARE = "<lower>", "<bare>"
MARKERS = (LOWER, BARE)
ENDINGS = tuple(".!?\u2026\u0964\u3002\uff01\uff1f")

_PUNCTUATION = (
    r"\x00-/:-@\[-`{-~\u00a1\u00ab\u00bb\u00bf\u060c\u061f\u0964\u2010-\u2027\u3001-\u3004\u3008-\u301f"
    r"\uff01-\uff0f\uff1a-\uff20"
)
# Thai, Lao, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    r"\U00020000-\U000323af"
)
# Anything else is a letter, so that scripts with combining marks stay whole.
_LETTERS = rf"[^\s{_PUNCTUATION}{_UNSPACED}]+"
_PIECE = re.compile(rf"(\s*)({_LETTERS}(?:(?:['\u2019\-/&_]|(?<=\d)[.,:](?=\d)){_LETTERS})*|\S)")
_MARK, _UNSPACED_LETTER = re.compile(f"[{_PUNCTUATION}]"), re.compile(f"[{_UNSPACED}]")


def split_pieces(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "")).strip()
    return [piece if space else GLUE + piece for space, piece in _PIECE.findall(f" {text}")]


def opening_pieces(text: str) -> list[str]:
    """The pieces of a caption that is to go on."""
    pieces = split_pieces(text)
    return [LOWER, *pieces] if pieces and capitalized(pieces[0]) != pieces[0] else pieces


def caption_pieces(text: str) -> list[str]:
    """The pieces from which `join_caption` gives `text` back."""
    pieces = opening_pieces(text)
    if not pieces or not pieces[-1].endswith(ENDINGS):
        return [*pieces, BARE]
    return pieces[:-1] if pieces[-1] == f"{GLUE}." and not pieces[-2].endswith(ENDINGS) else pieces


def join_caption(pieces: Sequence[str]) -> str:
    written = (piece for piece in pieces if piece not in MARKERS)
    text = "".join(unglued(piece) if is_glued(piece) else f" {piece}" for piece in written).lstrip()
    text = text if LOWER in pieces else capitalized(text)
    return text if BARE in pieces or text.endswith(ENDINGS) else f"{text}."


def word_places(pieces: Sequence[str]) -> list[list[int]]:
    """For each word, the places of its pieces. Punctuation goes with the word that it touches."""
    words: list[list[int]] = []
    for place, piece in enumerate(pieces):
        if piece not in MARKERS:
            if starts_word(piece) or not words:
                words.append([])
            words[-1].append(place)
    return words


def plain_words(text: str) -> list[str]:
    """The words as they were typed, without the punctuation between them."""
    return [unglued(piece) for piece in split_pieces(text) if has_letters(piece)]


def starts_word(piece: str) -> bool:
    if not is_glued(piece):
        return piece not in MARKERS
    return bool(_UNSPACED_LETTER.match(piece, len(GLUE))) and unicodedata.category(piece[-1])[0] != "M"


def has_letters(piece: str) -> bool:
    return not _MARK.match(unglued(piece))


def is_glued(piece: str) -> bool:
    return piece.startswith(GLUE)


def unglued(piece: str) -> str:
    return piece.removeprefix(GLUE)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalized(piece: str) -> str:
    """A first word as it would be further on: "two" for "Two", but "TV" for "TV"."""
    return piece.lower() if capitalized(piece.lower()) == piece else piece
