"""A photo's keywords, from the names that the model ranks for it."""

from collections import Counter

from captioner.model.names import Names, Ranking

MOST_KEYWORDS = 10
LEAST_CHANCE = 0.1


def keywords(names: Names, ranking: Ranking, text: str) -> list[str]:
    """Best first. A kind gathers the chances of the names under it, so "bird" comes beside "flamingo"."""
    chances: Counter[str] = Counter()
    for number, chance in zip(ranking.names, ranking.chances.tolist(), strict=True):
        line = list(names.lineage(number))
        for name in line[:-1] or line:
            chances[name.usual] += chance
    return [word for word, chance in chances.most_common(MOST_KEYWORDS) if chance >= LEAST_CHANCE]
