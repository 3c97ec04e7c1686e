"""A chart of times, each as a multiple of some yardstick's."""

from __future__ import annotations

import math
from html import escape

# Colours that stay apart for colour-blind readers. Ours comes last, and so is drawn on top.
OURS = "ours"
SERIES = {
    "libtorch": "#d55e00",
    "pytorch": "#d55e00",
    "onnxruntime": "#009e73",
    "candle": "#e69f00",
    "ndarray": "#009e73",
    "numpy": "#cc79a7",
    "rten": "#cc79a7",
    OURS: "#0072b2",
}
WIDTH, LEFT, RIGHT, TOP, ROW = 860, 210, 30, 92, 20


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def line(start: tuple[float, float], end: tuple[float, float], colour: str) -> str:
    return f'<path d="M{start[0]:.1f} {start[1]:.1f}L{end[0]:.1f} {end[1]:.1f}" stroke="{colour}"/>'


def dot(x: float, y: float, name: str) -> str:
    radius = 6 if name == OURS else 4
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{SERIES[name]}"/>'


def draw(table: dict[str, dict[str, float]], yardstick: str, caption: str) -> str | None:
    """The SVG, unless no workload has a time for the yardstick."""
    rows = {
        workload: {name: times[name] / times[yardstick] for name in SERIES if name in times}
        for workload, times in table.items()
        if yardstick in times and not workload.startswith("random.")
    }
    powers = [math.log2(ratio) for ratios in rows.values() for ratio in ratios.values()]
    if not powers:
        return None
    low, high = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))
    bottom = TOP + ROW * len(rows)

    def across(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(16, 26, f"Time over that of {yardstick} (left is faster)", 'font-size="17"'),
        text(16, 46, caption, 'fill="#666"'),
    ]
    for index, name in enumerate(
        it for it in reversed(SERIES) if any(it in row for row in rows.values())
    ):
        label = "aten" if name == OURS else name
        parts += [dot(LEFT + 110 * index, 70, name), text(LEFT + 110 * index + 11, 74, label)]
    for ratio in (2.0**power for power in range(low, high + 1)):
        x, colour = across(ratio), "#222" if ratio == 1 else "#ddd"
        parts.append(line((x, TOP - 4), (x, bottom), colour))
        parts.append(text(x, bottom + 17, f"{ratio:g}×", 'text-anchor="middle"'))
    for index, (workload, ratios) in enumerate(rows.items()):
        y = TOP + ROW * (index + 0.5)
        parts.append(text(LEFT - 14, y + 4, workload, 'text-anchor="end"'))
        parts.append(line((LEFT, y), (WIDTH - RIGHT, y), "#eee"))
        parts += [dot(across(ratio), y, name) for name, ratio in ratios.items()]
    return "\n".join([*parts, "</svg>\n"])
