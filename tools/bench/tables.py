"""Results as Markdown tables, and their places in docs/performance.md."""

import math
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


@dataclass
class Table:
    rows: list[dict[str, str]] = field(default_factory=list)  # By heading. A row may lack some.
    notes: list[str] = field(default_factory=list)  # Sentences below the table.

    def markdown(self, *more_notes: str) -> str:
        widest_first = sorted(self.rows, key=len, reverse=True)
        headings = list(dict.fromkeys(heading for row in widest_first for heading in row))
        cells = [headings, *([row.get(heading, "") for heading in headings] for row in self.rows)]
        lines = [f"| {' | '.join(row)} |" for row in cells]
        lines.insert(1, "|" + "---|" * len(headings))
        return "\n".join([*lines, "", *self.notes, *more_notes]).rstrip()


def figure(value: float) -> str:
    """With at least three significant digits."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratio_cell(ratios: Sequence[float]) -> str:
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{statistics.median(ratios):.2f}**{spread}"


def place_of(name: str, page: Path = PAGE) -> re.Match[str]:
    """A place lies between `<!-- table NAME -->` or `<!-- table NAME: HEADING -->`, and `<!-- end -->`."""
    text = page.read_text()
    pattern = f"<!-- table {re.escape(name)}(?:: (?P<heading>[^\n]*))? -->\n(?P<content>.*?)<!-- end -->"
    found = re.search(pattern, text, re.DOTALL)
    if not found:
        names = ", ".join(re.findall(r"<!-- table ([\w-]+)", text))
        sys.exit(f"--write has no place for the table '{name}' in {page}, whose tables are: {names}")
    return found


def write_table(name: str, markdown: str, page: Path = PAGE) -> None:
    place = place_of(name, page)
    start, end = place.span("content")
    heading = f"### {place['heading']}\n\n" if place["heading"] else ""
    page.write_text(f"{place.string[:start]}\n{heading}{markdown}\n\n{place.string[end:]}")
