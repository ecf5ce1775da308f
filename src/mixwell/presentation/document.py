"""A summary's content, and its three renderings: plain text, a terminal and HTML."""

import html
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from mixwell.presentation.formatting import printable

_WIDTH = 100
_GAP = 2
_LEAST_PROSE = 26  # cells for a column whose text can wrap

STYLE = """
.mixwell table { border-collapse: collapse; margin: 0; font-variant-numeric: tabular-nums }
.mixwell .scroll { overflow-x: auto }
.mixwell th, .mixwell td { padding: .2em 1.2em .2em 0; text-align: right; vertical-align: top;
  white-space: nowrap }
.mixwell thead th { border-bottom: 1px solid #8888; white-space: normal; vertical-align: bottom }
.mixwell .label, .mixwell .prose { text-align: left }
.mixwell td.label, .mixwell .prose { white-space: normal; overflow-wrap: anywhere; min-width: 7em }
.mixwell h2, .mixwell li, .mixwell p { overflow-wrap: anywhere }
.mixwell h3 { margin: 1.4em 0 .4em; font-size: 1.05em }
.mixwell .caption { opacity: .75; font-size: .9em; margin: .4em 0 }
"""


@dataclass(frozen=True)
class Section:
    """A table, or a list of remarks. The first `n_labels` columns say what a row is about."""

    heading: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    caption: str = ""
    remarks: Sequence[str] = ()
    n_labels: int = 1
    ends_in_prose: bool = False

    def kind(self, place: int) -> str:
        if self.ends_in_prose and place == len(self.rows[0]) - 1:
            return "prose"
        return "label" if place < self.n_labels else "number"

    def transposed(self, corner: str) -> "Section":
        header, *rows = zip([corner, *self.header[1:]], *self.rows, strict=True)
        return replace(self, header=header, rows=rows)


@dataclass(frozen=True)
class Document:
    title: str
    sections: list[Section] = field(default_factory=list)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _text(self.title, "bold")
        for section in self.sections:
            yield Text()
            if section.heading:
                yield _text(section.heading, "bold cyan")
            for turn, places in enumerate(_panels(section, options.max_width)):
                yield from [Text()] * (turn > 0)
                yield _table(section, places)
            if section.remarks:
                bullets = rich_table.Table.grid(padding=(0, 1))
                bullets.add_column()
                bullets.add_column(overflow="fold")
                for remark in section.remarks:
                    bullets.add_row("-", _text(remark))
                yield bullets
            if section.caption:
                yield _text(section.caption, "dim")


def _text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def _panels(section: Section, width: int) -> Iterator[list[int]]:
    """The columns in groups that fit side by side, each led by the labels. No number is cut."""
    if not section.rows:
        return
    lines = [*section.rows, *[section.header] * bool(section.header)]
    widths = [max(cell_len(printable(c)) for c in column) for column in zip(*lines, strict=True)]
    widths = [
        w if section.kind(j) == "number" else min(w, _LEAST_PROSE) for j, w in enumerate(widths)
    ]
    labels = list(range(section.n_labels))
    panel = labels
    for place in range(section.n_labels, len(widths)):
        if panel != labels and sum(widths[j] + _GAP for j in panel) + widths[place] > width:
            yield panel
            panel = labels
        panel = [*panel, place]
    yield panel


def _table(section: Section, places: list[int]) -> rich_table.Table:
    table = rich_table.Table(
        box=None, show_header=bool(section.header), padding=(0, _GAP, 0, 0), pad_edge=False
    )
    for place in places:
        is_number = section.kind(place) == "number"
        table.add_column(
            _text(section.header[place]) if section.header else "",
            justify="right" if is_number else "left",
            no_wrap=is_number,
            overflow="fold",
            style="" if place or section.header else "bold",
        )
    for row in section.rows:
        table.add_row(*(_text(row[place]) for place in places))
    return table


def escaped(content: str) -> str:
    return html.escape(printable(content))


def _html_row(section: Section, cells: Sequence[str], is_header: bool) -> str:
    tags = ["th" if is_header or not (j or section.header) else "td" for j in range(len(cells))]
    each = (f'<{t} class="{section.kind(j)}">{escaped(cells[j])}</{t}>' for j, t in enumerate(tags))
    return f"<tr>{''.join(each)}</tr>"


def section_html(section: Section) -> str:
    parts = [f"<h3>{escaped(section.heading)}</h3>"] * bool(section.heading)
    if section.rows:
        head = f"<thead>{_html_row(section, section.header, True)}</thead>" * bool(section.header)
        body = "\n".join(_html_row(section, row, False) for row in section.rows)
        parts.append(f'<div class="scroll"><table>{head}<tbody>\n{body}\n</tbody></table></div>')
    if section.remarks:
        parts.append(f"<ul>{''.join(f'<li>{escaped(r)}</li>' for r in section.remarks)}</ul>")
    if section.caption:
        parts.append(f'<p class="caption">{escaped(section.caption)}</p>')
    return "\n".join(parts)


class Summary(str):
    """Plain text, which Rich lays out for its terminal and a notebook shows as tables."""

    document: Document

    def __new__(cls, document: Document) -> Self:
        page = io.StringIO()
        console = Console(
            file=page, width=_WIDTH, color_system=None, force_jupyter=False, force_terminal=False
        )
        console.print(document)
        self = super().__new__(cls, "\n".join(map(str.rstrip, page.getvalue().splitlines())))
        self.document = document
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.document,)

    def __repr__(self) -> str:
        return str(self)

    def __rich__(self) -> Document:
        return self.document

    def html(self) -> str:
        """A fragment with its own style."""
        # The other two classes keep a notebook from reading $...$ in names as formulas.
        return (
            f'<div class="mixwell tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>\n'
            f"<h2>{escaped(self.document.title)}</h2>\n"
            + "\n".join(map(section_html, self.document.sections))
            + "\n</div>"
        )

    _repr_html_ = html
