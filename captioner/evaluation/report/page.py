"""One HTML page that needs no other file, no script and no network."""

import jinja2

from captioner.evaluation.outputs import REPORT_OPENING
from captioner.evaluation.report import tables
from captioner.evaluation.report.charts import context_map, length_chart
from captioner.evaluation.report.photos import best_and_worst
from captioner.evaluation.scoring import Scoring, Summary

_HEADLINE = ("CIDEr", "Bleu_4", "METEOR", "ROUGE_L", "pointing")


def render_report(scoring: Scoring, summary: Summary) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("captioner.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    ranked_by = "ROUGE_L" if summary["CIDEr"] is None else "CIDEr"
    page = templates.get_template("page.html").render(
        opening=REPORT_OPENING,
        summary=summary,
        title=tables.heading(summary),
        headline={tables.LABELS[key]: tables.cell(summary, key) for key in _HEADLINE if key in summary},
        scores=tables.score_table(summary),
        comparison=tables.comparison_table(summary),
        vocabulary=tables.vocabulary_table(summary),
        repeated=tables.repeated_table(summary),
        length_chart=length_chart(scoring),
        ranked_by=tables.LABELS[ranked_by],
        cards=best_and_worst(scoring, ranked_by),
        map=context_map(scoring),
    )
    return page.encode(errors="backslashreplace")
