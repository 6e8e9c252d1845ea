"""A summary's tables for the terminal, for Markdown and for LaTeX."""

import json
import re
from collections.abc import Callable

from captioner.evaluation.report.tables import Table, comparison_table, heading, score_table, vocabulary_table
from captioner.evaluation.scoring import Summary

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
)


def _title(summary: Summary) -> str:
    return f"{heading(summary)}, x100 with 95% intervals"


def _score_tables(summary: Summary) -> list[Table]:
    return [table for table in (score_table(summary), comparison_table(summary)) if table]


def _titles(table: Table) -> list[str]:
    return [f"{title} ({count})" if count else title for title, count in table[0]]


def _aligned(table: Table) -> str:
    columns = []
    for index, (title, *cells) in enumerate(zip(_titles(table), *table[1:], strict=True)):
        figures = max(len(text) for text, _ in cells) if index else 0
        texts = [title, *(f"{text:>{figures}} {remark}".rstrip() for text, remark in cells)]
        columns.append([text.ljust(max(map(len, texts))) for text in texts])
    return "\n".join("   ".join(row).rstrip() for row in zip(*columns, strict=True))


def as_text(summary: Summary) -> str:
    tables = map(_aligned, [*_score_tables(summary), vocabulary_table(summary)])
    ending = "\n".join([*summary["notes"], f"Signature: {summary['signature']}"])
    return "\n\n".join([_title(summary), *tables, ending])


def _markdown(text: str) -> str:
    line = re.sub(r"[\\`*_\[\]<>|~&$#]|^[-+]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)  # or it would start a list


def _markdown_table(table: Table) -> str:
    rows = [list(map(_markdown, _titles(table))), ["---", *["---:"] * (len(table[0]) - 1)]]
    rows += [[" ".join(cell).strip() for cell in row] for row in table[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def as_markdown(summary: Summary) -> str:
    tables = map(_markdown_table, _score_tables(summary))
    ending = map(_markdown, [*summary["notes"], f"Signature: {summary['signature']}"])
    return "\n\n".join([_markdown(_title(summary)), *tables, *ending])


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex_table(table: Table, caption: str) -> str:
    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def signed(figures: str) -> str:
        return re.sub(r"(?<!\w)-(?=\d)", "$-$", figures)

    # Counts go on a line of their own, which keeps the columns narrow.
    top = [row([_latex(part) for part in parts]) for parts in zip(*table[0], strict=True) if any(parts)]
    body = [
        row([signed(rf"{text} {{\scriptsize {remark}}}" if remark else text) for text, remark in cells])
        for cells in table[1:]
    ]
    opening = [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(caption)}}}"]
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\toprule", *top, r"\midrule", *body]
    return "\n".join([*opening, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def as_latex(summary: Summary) -> str:
    caption = " ".join([f"{_title(summary)}.", *summary["notes"]])
    comments = ["% Needs \\usepackage{booktabs}", f"% Signature: {' '.join(summary['signature'].split())}"]
    return "\n".join([*comments, *(_latex_table(table, caption) for table in _score_tables(summary))])


FORMATS: dict[str, Callable[[Summary], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "json": lambda summary: json.dumps(summary, indent=2),
}
