"""Draws each ratio as a bar, with a mark at its target."""

from collections.abc import Sequence
from html import escape

from speed.report import Comparison

_WIDTH, _TOP, _LINE = 960, 64, 28
_BAR_START, _BAR_SPACE, _BAR_HEIGHT = 490, 400, 16
_MET, _MISSED, _INK = "#2a78b5", "#d9822b", "#222"


def draw(comparisons: Sequence[Comparison], title: str) -> str:
    bars = [(it, it.ratio) for it in comparisons if it.ratio is not None]
    unit = _BAR_SPACE / max(max(ratio, it.target) for it, ratio in bars)
    height = _TOP + _LINE * len(bars) + 8
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img"'
        f' font-family="sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="16" y="26" font-size="16" font-weight="bold">{escape(title)}</text>',
        '<text x="16" y="46">The black mark is the target; an orange bar misses it.</text>',
    ]
    for index, (comparison, ratio) in enumerate(bars):
        shapes += _bar(comparison, ratio, _TOP + _LINE * index, unit)
    return "\n".join([*shapes, "</svg>\n"])


def _bar(it: Comparison, ratio: float, top: int, unit: float) -> list[str]:
    label, baseline = escape(f"{it.row.title}: {it.measure}"), top + _BAR_HEIGHT - 3
    colour = _MET if ratio >= it.target else _MISSED
    mark = _BAR_START + it.target * unit
    end = max(mark, _BAR_START + ratio * unit)
    return [
        f'<text x="{_BAR_START - 10}" y="{baseline}" text-anchor="end">{label}</text>',
        f'<rect x="{_BAR_START}" y="{top}" width="{ratio * unit:.1f}" height="{_BAR_HEIGHT}"'
        f' fill="{colour}"/>',
        f'<rect x="{mark - 1:.1f}" y="{top - 3}" width="2" height="{_BAR_HEIGHT + 6}"/>',
        f'<text x="{end + 8:.1f}" y="{baseline}">{ratio:.1f}&#215;</text>',
    ]
