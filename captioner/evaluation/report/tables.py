"""A summary as tables for people, x100 as papers print them. The terminal and the report share these."""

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
    return f"{count:,} photo{'s' * (count != 1)}"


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
    other = summary["comparison"]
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


def _aligned(table: Table) -> str:
    columns = []
    for index, column in enumerate(zip(*table, strict=True)):
        (title, count), *cells = column
        figures = max(len(text) for text, _ in cells) if index else 0
        texts = [f"{title} ({count})" if count else title]
        texts += [f"{text:>{figures}} {remark}".rstrip() for text, remark in cells]
        columns.append([text.ljust(max(map(len, texts))) for text in texts])
    return "\n".join("   ".join(row).rstrip() for row in zip(*columns, strict=True))


def as_text(summary: Summary) -> str:
    blocks = [f"{heading(summary)}, x100 with 95% intervals", _aligned(score_table(summary))]
    if "comparison" in summary:
        blocks.append(_aligned(comparison_table(summary)))
    blocks.append(_aligned(vocabulary_table(summary)))
    blocks.append("\n".join([*summary["notes"], f"Signature: {summary['signature']}"]))
    return "\n\n".join(blocks)
