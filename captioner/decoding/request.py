"""From the user's options to a search for some photos, and from its tokens back to words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from captioner.decoding.filters import Ban, FittingNames, Grammatical, Length, NameBonus, Prefix
from captioner.decoding.grammar import Grammar, StrictGrammar, build_grammar, repeats_itself
from captioner.decoding.options import MAX_PREFIX_PIECES, MAX_WORDS, Options
from captioner.decoding.search import Filter, Hypothesis, Plan
from captioner.errors import UsageError
from captioner.model.config import Style
from captioner.model.english import article
from captioner.model.names import OFFERED, Names, Ranking
from captioner.model.pieces import (
    LOWER,
    MARKERS,
    caption_pieces,
    has_letters,
    join_caption,
    opening_pieces,
    plain_words,
    unglued,
    word_places,
)
from captioner.model.vocabulary import END, PAD, SPECIAL, START, UNKNOWN, Vocabulary, built_on

SCENE_DISCOUNT = 0.8  # of the bonus for a name, since the usual words serve an everyday scene better
TOKENS_FOR_A_WORD = 4  # at most, on average: "(50%)," is five


class Wording(NamedTuple):
    text: str
    words: list[str]
    probabilities: list[float]
    attention: np.ndarray
    """(words, N)"""


@dataclass(frozen=True, kw_only=True)
class Writer:
    """What a model has to write with."""

    vocabulary: Vocabulary
    names: Names
    style: Style

    @cached_property
    def grammar(self) -> Grammar | StrictGrammar | None:
        return build_grammar(self.style.grammar, self.vocabulary)


class Request:
    """With `whole`, the prefix is the whole caption."""

    def __init__(self, options: Options, writer: Writer, *, whole: bool = False) -> None:
        vocabulary = writer.vocabulary
        self.options, self._writer, self._vocabulary, self._whole = options, writer, vocabulary, whole
        self._english = options.grammar and writer.style.grammar == "english"
        self._typed = opening_pieces(options.prefix)
        if whole:  # written as this model writes its own
            pieces = caption_pieces(options.prefix)
            self._typed = [piece for piece in pieces if piece not in MARKERS or piece in vocabulary]
        typed_words = len(word_places(self._typed))
        usual = max(writer.style.max_length, options.min_length + 10, typed_words + 10)
        self._max_length = options.max_length or min(usual, MAX_WORDS)
        if typed_words > self._max_length:
            raise UsageError(
                f"the prefix has {typed_words} words, and a caption may have only {self._max_length}"
            )
        if len(self._typed) > MAX_PREFIX_PIECES:
            raise UsageError(f"the prefix has over {MAX_PREFIX_PIECES} words and punctuation marks")
        self._avoided = plain_words(" ".join(options.avoid))
        self._banned = np.array([PAD, START, UNKNOWN])
        if self._avoided:
            avoided = built_on(self._avoided, vocabulary.words[len(SPECIAL) :])
            if not vocabulary.widths[len(SPECIAL) :][~avoided].any():
                raise UsageError("the words to avoid are all the words that the model knows")
            self._banned = np.r_[self._banned, len(SPECIAL) + np.flatnonzero(avoided)]
        self.width = options.n_best if options.sample else max(options.beam, options.n_best)
        # The model's threshold is for its likeliest caption. One that is sampled or dictated is less likely
        # however well the model knows the photo.
        dictated = (
            options.sample or options.prefix or options.avoid or options.min_length > 1 or options.max_length
        )
        usual_threshold = 0.0 if dictated else writer.style.min_confidence
        self.min_confidence = usual_threshold if options.min_confidence is None else options.min_confidence

    def plan(self, ranking: Ranking, scenes: Sequence[float] = (0,)) -> Plan:
        """For photos with these likeliest names, and these chances of being an everyday scene."""
        offered = [self._writer.names.offered(ranking.of(photo)) for photo in range(len(ranking.names))]
        forms, shape = [form for own in offered for form in own], (len(offered), len(offered[0]))
        form_widths = np.array([len(form.split()) for form in forms], np.int8).reshape(shape)
        widths = np.hstack([np.tile(self._vocabulary.widths, (len(offered), 1)), form_widths])
        length = Length(widths=widths, fewest=self.options.min_length, most=self._max_length)
        banned_forms = form_widths == 0
        if self._avoided:
            banned_forms |= built_on(self._avoided, forms).reshape(shape)
        filters: list[Filter] = [Ban(self._banned, banned_forms), length]
        if self.options.grammar and self._writer.grammar:
            filters.append(Grammatical(self._writer.grammar, length))
        if forms and self._english:
            filters.append(FittingNames(self._vocabulary, offered))
        if forms and (bonus := self._writer.style.name_bonus):
            bonuses = bonus * (1 - SCENE_DISCOUNT * np.array(scenes, np.float32))
            filters.append(NameBonus(bonuses[:, None] * ranking.chances[:, :OFFERED].repeat(2, 1)))
        if self._typed:
            tokens = list(map(self._typed_tokens, offered))
            last = self._typed[-1].lower()
            disagreeing = [last in ("a", "an") and last != article(form) for form in forms]
            filters.append(Prefix(tokens, np.array(disagreeing, bool).reshape(shape)))
        minds_repeats = self.options.grammar and self._writer.style.repeat_penalty
        return Plan(
            width=self.width,
            max_tokens=len(self._typed) + TOKENS_FOR_A_WORD * self._max_length,
            filters=filters,
            temperature=self.options.temperature if self.options.sample else None,
            length_penalty=self._writer.style.length_penalty,
            demerit=partial(self._for_repeating, offered) if minds_repeats else None,
        )

    def _typed_tokens(self, offered: Sequence[str]) -> list[list[int]]:
        """The choices at each place. A caption's "an" may have been an "a" that `decode` corrected."""
        pieces, tokens, owners = self._vocabulary.encode(self._typed, offered)
        choices = [[token] for token in tokens]
        if not self._whole:
            return choices
        if self._english and offered:
            for piece, following, owner in zip(pieces, pieces[1:], owners, strict=False):
                if piece.lower() == "an" == article(following):
                    choices[owner].append(self._vocabulary.token("a"))
        return [*choices, [END]]

    def _for_repeating(self, offered: Sequence[Sequence[str]], photo: int, tokens: np.ndarray) -> float:
        pieces = self._vocabulary.decode(tokens, offered[photo]).pieces
        return self._writer.style.repeat_penalty * repeats_itself(plain_words(" ".join(pieces).lower()))

    def text(self, found: Hypothesis, ranking: Ranking) -> str:
        return join_caption(self._aligned(found, ranking)[0])

    def wording(self, found: Hypothesis, ranking: Ranking) -> Wording:
        pieces, owners = self._aligned(found, ranking)
        chances = np.where(found.tokens == UNKNOWN, 0, np.exp(found.log_probabilities[:-1]))
        words = word_places(pieces)
        # A word's map is that of its letters, and not of a bracket before them.
        leading = [next((place for place in word if has_letters(pieces[place])), word[0]) for word in words]
        return Wording(
            text=join_caption(pieces),
            words=["".join(unglued(pieces[place]) for place in word) for word in words],
            probabilities=[float(chances[list({owners[place] for place in word})].prod()) for word in words],
            attention=found.attention[[owners[place] for place in leading]],
        )

    def _aligned(self, found: Hypothesis, ranking: Ranking) -> tuple[list[str], list[int]]:
        """The caption's pieces, the prefix's as they were typed, and the place of each one's token."""
        offered = self._writer.names.offered(ranking)
        typed = self._vocabulary.encode(self._typed, offered)
        rest = self._vocabulary.decode(found.tokens[len(typed.tokens) :], offered, english=self._english)
        kept = [place for place, piece in enumerate(rest.pieces) if piece != LOWER or not typed.pieces]
        return (
            typed.pieces + [rest.pieces[place] for place in kept],
            typed.owners + [len(typed.tokens) + rest.owners[place] for place in kept],
        )
