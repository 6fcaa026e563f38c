"""Tables as Markdown, LaTeX and CSV. Labels may hold a user's text, which stays text in each."""

import csv
import io
import re
from collections.abc import Sequence

from safeshift.experiments.summary import Cell, Row, Table

LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
}


def _figure(cell: Cell, column: str) -> str:
    if cell is None:
        return ""
    digits = 2 if "ratio" in column else 1 if column.startswith(("Early", "Paid")) else 0
    shown = f"{cell.value:g}" if column.startswith("Paper") else f"{cell.value:z.{digits}f}"
    return shown if cell.interval is None else "{} [{:z.{d}f}, {:z.{d}f}]".format(shown, *cell.interval, d=digits)


def _words(table: Table, row: Row) -> list[str]:
    return [_figure(row.cells.get(column), column) for column in table.columns]


def markdown_text(text: str) -> str:
    # An underscore inside a word means nothing to Markdown.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        return f"\\{LATEX_WORDS[found[0]]}{{}}" if found[0] in LATEX_WORDS else f"\\{found[0]}"

    return re.sub(r"[\\~^<>&%$#_{}]", escaped, " ".join(text.split()))


def markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        grid = [[*table.headings, *table.columns], ["---"] * len(table.headings) + ["--:"] * len(table.columns)]
        for row in table.rows:
            *place, name = map(markdown_text, row.labels)
            grid.append([*place, f"**{name}**" if row.best else name, *_words(table, row)])
        lines += [f"## {markdown_text(table.title)}", "", *[table.note, ""] * bool(table.note)]
        lines += [*(f"| {' | '.join(words)} |" for words in grid), ""]
    return "\n".join(lines)


def latex(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        lines += [r"\begin{table}", rf"\caption{{{latex_text(f'{table.title}. {table.note}')}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table.headings)}{'r' * len(table.columns)}}}", r"\toprule"]
        lines += [" & ".join(map(latex_text, [*table.headings, *table.columns])) + r" \\", r"\midrule"]
        for row in table.rows:
            *place, name = map(latex_text, row.labels)
            lines.append(
                " & ".join([*place, rf"\textbf{{{name}}}" if row.best else name, *_words(table, row)]) + r" \\"
            )
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def tidy_csv(tables: Sequence[Table]) -> str:
    """One row for each figure. A name that a spreadsheet would take for a formula gets a quote before it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["table", "group", "name", "best", "measure", "value", "low", "high"])
    for table in tables:
        for row in table.rows:
            names = [table.title, " ".join(row.labels[:-1]), row.labels[-1]]
            names = [re.sub(r"^[=+\-@\t\r]", r"'\g<0>", name) for name in names]
            for column, cell in row.cells.items():
                if cell is not None:
                    writer.writerow([*names, row.best, column, cell.value, *(cell.interval or ("", ""))])
    return text.getvalue()
