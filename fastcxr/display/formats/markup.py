"""Tables in Markdown and HTML."""

from fastcxr.display.cells import Block, Cell, Column, Display, typeset
from fastcxr.display.formats import escape
from fastcxr.display.formats.fitting import fitted

_TABLE_STYLE = """
.fastcxr .scroll { overflow-x: auto; margin: 0 0 1.4em; }
.fastcxr table { border-collapse: collapse; font-variant-numeric: tabular-nums;
  border-top: 2px solid; border-bottom: 2px solid; }
.fastcxr caption { caption-side: top; text-align: left; font-weight: 600; padding: .4em 0;
  color: inherit; overflow-wrap: anywhere; }
.fastcxr th, .fastcxr td { padding: .22em .65em; text-align: right; vertical-align: top; }
.fastcxr td { white-space: nowrap; }
.fastcxr th, .fastcxr .note { overflow-wrap: break-word; }
.fastcxr thead th { border-bottom: 1px solid; vertical-align: bottom; max-width: 12em; }
.fastcxr tbody th { font-weight: normal; max-width: 20em; }
.fastcxr tr > :first-child { text-align: left; }
.fastcxr .estimate { text-align: center; }
.fastcxr .ruled > * { border-top: 1px solid; }
.fastcxr .indent-1 { padding-left: 1.65em; }
.fastcxr .indent-2 { padding-left: 2.65em; }
.fastcxr .limits { opacity: .72; font-weight: normal; }
.fastcxr .stacked .limits { display: block; font-size: .8em; }
.fastcxr .note { font-size: .9em; margin: .25em 0; }
"""
_PAGE_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 66rem; margin: 2rem auto; padding: 0 1.2rem; }
"""
# No script runs and nothing is fetched, whatever a name may hold.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

_HTML_WIDTH = 120  # in widths of a digit
_LIMITS_SIZE = 0.8


def to_markdown(display: Display) -> str:
    sections = []
    for block in display.blocks:
        columns = [_markdown_column(column) for column in block.columns]
        lines = ["| " + " | ".join(line) + " |" for line in zip(*columns, strict=True)]
        sections += [f"**{escape.markdown(block.title).strip()}**", "\n".join(lines)]
    if notes := display.notes_and_command:
        sections.append("\n".join(f"- {escape.markdown(note)}" for note in notes))
    return "\n\n".join(sections)


def _markdown_column(column: Column) -> list[str]:
    def value(cell: Cell) -> str:
        text = f"**{cell.text}**" if cell.is_best else escape.markdown(cell.text)
        return "&emsp;" * cell.indent + text

    texts = [f"{value(cell)} {cell.interval}".strip() for cell in column.cells]
    texts.insert(0, escape.markdown(column.head))
    room, is_name = max(4, *map(len, texts)), column.kind == "name"
    texts.insert(1, ":".ljust(room, "-") if is_name else ":".rjust(room, "-"))
    return [text.ljust(room) if is_name else text.rjust(room) for text in texts]


def to_html(display: Display) -> str:
    notes = [f'<p class="note">{escape.html(note)}</p>' for note in display.notes_and_command]
    # The further classes stop notebooks from reading a name with dollar signs as a formula.
    start = f'<div class="fastcxr tex2jax_ignore mathjax_ignore"><style>{_TABLE_STYLE}</style>'
    tables = [_html_table(*panel) for panel in fitted(display, _HTML_WIDTH, _LIMITS_SIZE)]
    return "\n".join([start, *tables, *notes, "</div>"])


def _html_table(block: Block, stacked: bool) -> str:
    names, *others = block.columns
    heads = "".join(
        f'<th scope="col" class="{column.kind}">{escape.html(column.head)}</th>'
        for column in block.columns
    )
    lines = []
    for line, name in enumerate(names.cells):
        indent = f' class="indent-{name.indent}"' if name.indent else ""
        lines.append(
            ('<tr class="ruled">' if line in block.rules else "<tr>")
            + f'<th scope="row"{indent}>{escape.html(name.text)}</th>'
            + "".join(
                f'<td class="{column.kind}">{_html_cell(column.cells[line])}</td>'
                for column in others
            )
            + "</tr>"
        )
    table = '<table class="stacked">' if stacked else "<table>"
    caption = f"<caption>{escape.html(block.title)}</caption>" if block.title else ""
    start = f'<div class="scroll">{table}{caption}'
    head = f"<thead><tr>{heads}</tr></thead><tbody>"
    return "\n".join([start, head, *lines, "</tbody></table></div>"])


def _html_cell(cell: Cell) -> str:
    limits = f' <span class="limits">{typeset(cell.interval)}</span>' if cell.limits else ""
    value = escape.html(typeset(cell.text))
    return (f"<b>{value}</b>" if cell.is_best else value) + limits


def page(title: str, body: str, style: str = "") -> str:
    """A whole HTML document around `body`, which is already escaped."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape.html(title)}</title>\n<style>{_PAGE_STYLE}{style}</style>\n"
        f"</head>\n<body>\n{body}\n</body>\n</html>\n"
    )
