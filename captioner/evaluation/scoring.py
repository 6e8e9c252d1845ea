"""One evaluation: a system, or two, measured on the same photos and summed up with intervals."""

import hashlib
import json
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any

from captioner.datasets import Example
from captioner.datasets.boxes import Box
from captioner.errors import CaptionerError
from captioner.evaluation.grounding import chair_measure, has_people, pointing_measure
from captioner.evaluation.metrics import KEYS, Scorer, scores_of
from captioner.evaluation.metrics.meteor import meteor_command, meteor_measures
from captioner.evaluation.metrics.scripts import departures
from captioner.evaluation.metrics.uncertainty import RESAMPLES, Measure, intervals, p_values
from captioner.evaluation.systems import System
from captioner.model.snapshots import is_hub_name

log = logging.getLogger(__name__)

Summary = dict[str, Any]

FEW_PHOTOS = 100
COPIED_SHARE = 0.1
"""A few captions may be a reference by chance."""
_COMMONEST = 8
_DOMAINS = ("in_domain", "near_domain", "out_domain")


def _numbers(keys: Sequence[str], values: Sequence[float]) -> dict[str, float | None]:
    return {key: None if math.isnan(value) else float(value) for key, value in zip(keys, values, strict=True)}


class Scoring:
    """Scores the photos of `wanted` that every system captioned. A second system is the one compared with."""

    def __init__(
        self,
        systems: Sequence[System],
        wanted: Sequence[Example],
        boxes: Mapping[Example, Sequence[Box] | None],
        seed: int = 0,
        meteor: bool = False,
    ) -> None:
        self.systems, self.seed, self.wanted = systems, seed, len(wanted)
        # In an order of their own, so that shuffling a file moves no interval.
        shared = (example for example in wanted if all(example in system.texts for system in systems))
        self.examples = sorted(shared, key=lambda example: example.name)
        if not self.examples:
            names = " and ".join(system.name for system in systems)
            raise CaptionerError(f"none of the {len(wanted):,} photos to score has a caption from {names}")
        models = [system for system in systems if system.captions]
        self.unread = sum(any(example not in model.texts for model in models) for example in wanted)
        self.boxes = [boxes.get(example) for example in self.examples]
        self.seen = [
            any(example.is_among(system.trained_on) for system in systems) for example in self.examples
        ]
        texts = [[system.texts[example] for example in self.examples] for system in systems]
        self.scorer = Scorer([example.captions for example in self.examples], texts)
        self.tokens = [list(map(self.scorer.tokenize, captions)) for captions in texts]
        texts += [list(example.captions) for example in self.examples]
        self.departures = departures(list(chain.from_iterable(texts)), self.scorer.by_letter)
        self.measures = [self._measure(system) for system in systems]
        """For each system. The first of each holds COCO's keys."""
        if meteor and (command := meteor_command()):
            self._add_meteor(command)

    def _measure(self, system: System) -> list[Measure]:
        texts = [system.texts[example] for example in self.examples]
        measures = [Measure(KEYS, self.scorer.statistics(texts), scores_of)]
        if len(texts) == 1:
            measures[0].table[:, -2] = math.nan  # CIDEr, which is undefined and not 0
        if any(group is not None for group in self.boxes):
            measures.append(chair_measure(texts, [e.captions for e in self.examples], self.boxes))
            if any(caption.attention is not None for caption in system.captions.values()):
                measures.append(pointing_measure([system.captions[e] for e in self.examples], self.boxes))
        return measures

    def _add_meteor(self, command: list[str]) -> None:
        log.info("Running METEOR 1.5 in Java; --no-meteor skips it.")
        try:
            found = meteor_measures(command, self.tokens, self.scorer.references)
        except (CaptionerError, OSError) as error:
            log.warning("METEOR is left out: %s", error)
            return
        for measures, measure in zip(self.measures, found, strict=True):
            measures.insert(1, measure)

    def _scores(self, measures: Sequence[Measure]) -> Summary:
        values: Summary = {}
        bounds: Summary = {}
        for measure in measures:
            values |= _numbers(measure.keys, measure.values().tolist())
            bounds |= dict(zip(measure.keys, intervals(measure, self.seed), strict=True))
        return {"images": len(measures[0].table), **values, "intervals": bounds}

    def _groups(self) -> Summary:
        members = {domain: [example.domain == domain for example in self.examples] for domain in _DOMAINS}
        members |= {
            "with_people": [group is not None and has_people(group) for group in self.boxes],
            "without_people": [group is not None and not has_people(group) for group in self.boxes],
            "not_trained_on": [not seen for seen in self.seen] if any(self.seen) else [],
        }
        rows = {name: [row for row, inside in enumerate(flags) if inside] for name, flags in members.items()}
        return {
            k: self._scores([m.of(chosen) for m in self.measures[0]]) for k, chosen in rows.items() if chosen
        }

    def _comparison(self) -> Summary:
        differences: Summary = {}
        bounds: Summary = {}
        chances: Summary = {}
        for ours, theirs in zip(*self.measures, strict=False):  # only one may have attention, which is last
            differences |= _numbers(ours.keys, (ours.values() - theirs.values()).tolist())
            bounds |= dict(zip(ours.keys, intervals(ours, self.seed, minus=theirs), strict=True))
            chances |= _numbers(ours.keys, p_values(ours, theirs, self.seed).tolist())
        return {
            "system": self.systems[1].name,
            **self._scores(self.measures[1]),
            "difference": {**differences, "intervals": bounds},
            "p_values": chances,
        }

    def _vocabulary(self) -> Summary:
        """Beside one reference for each photo, since more sentences would hold more words anyway."""
        usage = {}
        people = [group[0] for group in self.scorer.references]
        for name, sentences in (("captions", self.tokens[0]), ("references", people)):
            counts = Counter(" ".join(tokens) for tokens in sentences)
            usage[name] = {
                "words": len({word for tokens in sentences for word in tokens}),
                "mean_length": sum(map(len, sentences)) / len(sentences),
                "distinct": len(counts) / len(sentences),
                "repeated": {text: times for text, times in counts.most_common(_COMMONEST) if times > 1},
            }
        return usage

    def _signature(self, split: str) -> str:
        def digest(content: object) -> str:
            return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]

        fields = {
            "split": split,
            "images": f"{len(self.examples)}/{self.wanted}",
            "references": digest(sorted(sorted(group) for group in self.scorer.references)),
            "boxes": digest(self.boxes) if any(self.boxes) else None,
            "system": "+".join(system.settings for system in self.systems),
            "trained-on": sum(self.seen) or None,
            "tokens": "+".join(["ptb-lower", *self.departures]),
            "idf": "scored",
            "bootstrap": RESAMPLES,
            "seed": self.seed,
            "captioner": version("captioner"),
        }
        return "|".join(f"{key}:{value}" for key, value in fields.items() if value is not None)

    def _notes(self) -> list[str]:
        scored, boxed = len(self.examples), sum(group is not None for group in self.boxes)
        empty = sum(not tokens for tokens in self.tokens[0])
        copied = {
            system.name: sum(example.has_caption(system.texts[example]) for example in self.examples)
            for system in self.systems
        }
        notes = {
            f"{count:,} of the {scored:,} captions from {name} are their photo's references, word for word. "
            "If either was copied from the other, the scores are too high.": count > COPIED_SHARE * scored
            for name, count in copied.items()
        } | {
            f"Partial coverage: only {scored:,} of {self.wanted:,} photos have a caption to score. "
            "These scores cannot be compared with scores on all of them.": scored < self.wanted,
            f"The model was trained on {sum(self.seen):,} of these {scored:,} photos, "
            "so its scores are too high.": any(self.seen),
            "What an hf: model was trained on is not known here. If it has seen these photos, "
            "its scores are too high.": any(is_hub_name(system.settings) for system in self.systems),
            "CIDEr is undefined for a single photo: it weighs words by how rare they are among the photos "
            "scored. Intervals need two photos as well.": scored == 1,
            "With so few photos, CIDEr's word weights and the intervals are rough.": 1 < scored < FEW_PHOTOS,
            f"CHAIR, pointing and the groups by people cover the {boxed:,} photos that have boxes.": (
                0 < boxed < scored
            ),
            "Text in a script without spaces is scored by character, where COCO's scorer takes a sentence "
            "for one word.": "characters" in self.departures,
            "Words are kept whole, where COCO's scorer drops some of this script's vowel signs and "
            "other marks.": "marks" in self.departures,
            f"Empty captions, which score 0: {empty:,}.": empty > 0,
        }
        return [note for note, applies in notes.items() if applies]

    def summary(self, split: str) -> Summary:
        """Everything that the table shows, on COCO's scale. A score that is undefined is None."""
        return {
            "system": self.systems[0].name,
            "split": split,
            "images_in_split": self.wanted,
            "images_unread": self.unread,
            "images_trained_on": sum(self.seen),
            **self._scores(self.measures[0]),
            "groups": self._groups(),
            **({"comparison": self._comparison()} if len(self.systems) > 1 else {}),
            "vocabulary": self._vocabulary(),
            "notes": self._notes(),
            "signature": self._signature(split),
        }
