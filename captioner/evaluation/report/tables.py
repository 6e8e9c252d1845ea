"""A summary as tables for people, x100 as papers print them. Every format shares these."""

from captioner.evaluation.scoring import Summary

LABELS = {
    **{f"Bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    "METEOR": "METEOR",
    "ROUGE_L": "ROUGE-L",
    "CIDEr": "CIDEr",
    "CHAIRs": "CHAIRs (lower is better)",
    "CHAIRi": "CHAIRi (lower is better)",
    "pointing": "Pointing game",
    "centre": "Pointing at the centre",
}
Cell = tuple[str, str]
"""The text, and a lesser remark such as its interval."""
Table = list[list[Cell]]
"""The first row and the first column are headings."""


def cell(scores: Summary, key: str, sign: str = "") -> Cell:
    if scores.get(key) is None:
        return "n/a", ""
    bounds = scores["intervals"][key]
    remark = f"[{100 * bounds[0]:.1f}, {100 * bounds[1]:.1f}]" if bounds else ""
    return f"{100 * scores[key]:{sign}.1f}", remark


def photos(count: int) -> str:
    return "1 photo" if count == 1 else f"{count:,} photos"


def heading(summary: Summary) -> str:
    scored, wanted = summary["images"], summary["images_in_split"]
    covered = photos(scored) if scored == wanted else f"{scored:,} of {photos(wanted)}"
    return f"{summary['system']} on {covered}" + (
        "" if summary["split"] == "all" else f" ({summary['split']})"
    )


def score_table(summary: Summary) -> Table:
    columns = {"scored": summary, **summary["groups"]}
    top = [(name.replace("_", " ").capitalize(), photos(group["images"])) for name, group in columns.items()]
    return [[("", ""), *top]] + [
        [(label, ""), *(cell(group, key) for group in columns.values())]
        for key, label in LABELS.items()
        if key in summary
    ]


def comparison_table(summary: Summary) -> Table:
    """Empty if there is only one system."""
    if not (other := summary.get("comparison")):
        return []
    table = [[(title, "") for title in ("", summary["system"], other["system"], "Difference", "p")]]
    for key, label in LABELS.items():
        if (chance := other["p_values"].get(key)) is not None:
            cells = cell(summary, key), cell(other, key), cell(other["difference"], key, "+")
            table.append([(label, ""), *cells, (f"{chance:.3f}", "")])
    return table


def vocabulary_table(summary: Summary) -> Table:
    formats = {
        "distinct": ("Distinct captions", ".1%"),
        "words": ("Different words", ","),
        "mean_length": ("Words in a caption", ".1f"),
    }
    return [[("", ""), ("Captions", ""), ("First references", "")]] + [
        [(label, ""), *((format(usage[key], style), "") for usage in summary["vocabulary"].values())]
        for key, (label, style) in formats.items()
    ]


def repeated_table(summary: Summary) -> Table:
    """Empty if no caption is repeated."""
    repeated = summary["vocabulary"]["captions"]["repeated"]
    rows = [[(text or "(empty)", ""), (str(times), "")] for text, times in repeated.items()]
    return [[("Most repeated captions", ""), ("Photos", "")], *rows] if rows else []
