# SPDX-License-Identifier: MIT
"""The rows that have peers, as an SVG bar chart of ratios on a logarithmic scale."""
import math
from html import escape

from .row import Row

WIDTH, LEFT, RIGHT, TOP, PITCH, BAR = 920, 190, 340, 74, 22, 14
INK, FAINT, GRID, MET, MISSED = "#1f2328", "#59636e", "#d1d9e0", "#2a78b8", "#d1701a"


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return (f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{bottom}" '
            f'stroke="{colour}" stroke-width="{width}"/>')


def draw(rows: list[Row], machine: str) -> str:
    bars = [(row, row.ratio, row.best_peer.name) for row in rows
            if row.best_peer and row.ratio and math.isfinite(row.ratio)]
    marks = [1.0, 2.0] + [ratio for _, ratio, _ in bars]
    marks += [row.least_ratio for row, _, _ in bars if row.least_ratio]
    low, high = math.floor(math.log2(min(marks))), math.ceil(math.log2(max(marks)))
    bottom = TOP + PITCH * len(bars)
    faint = f'fill="{FAINT}"'

    def place(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(ratio) - low) / (high - low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 16}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">',
        "<!-- SPDX-License-Identifier: MIT -->",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 24, "pinbuf against the best peer in each row: further right is better",
             style='font-size="15" font-weight="bold"'),
        text(16, 43, f"{machine}. Ratios of medians; a black tick is the target.", style=faint),
    ]
    for power in range(low, high + 1):
        parts.append(line(place(2**power), TOP - 4, bottom, GRID if power else FAINT))
        parts.append(text(place(2**power), TOP - 9, f"{2**power:g}x", "middle", faint))
    for index, (row, ratio, peer) in enumerate(bars):
        top = TOP + PITCH * index
        start, end = sorted((place(1), place(ratio)))
        colour, remark = (MISSED, ", target missed") if row.met is False else (MET, "")
        parts.append(text(LEFT - 12, top + 11, f"{row.name} ({row.note})" if row.note
                          else row.name, "end"))
        parts.append(f'<rect x="{start:.1f}" y="{top}" width="{max(end - start, 1):.1f}" '
                     f'height="{BAR}" fill="{colour}"><title>{escape(row.title)}</title></rect>')
        if row.least_ratio:
            parts.append(line(place(row.least_ratio), top - 2, top + BAR + 2, INK, 2))
        parts.append(text(WIDTH - RIGHT + 12, top + 11, f"{ratio:.2f}x {peer}{remark}"))
    return "\n".join(parts + ["</svg>\n"])
