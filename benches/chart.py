"""Draws docs/speed.svg from the tables of training steps and single ops in docs/performance.md.

Usage: python benches/chart.py
"""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

DOCS = Path(__file__).resolve().parent.parent / "docs"
SECTIONS = ("Training steps", "Single ops")
WIDTH, ROW, LEFT, PIXELS_PER_DOUBLING = 720, 20, 130, 64
TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128)


def speed_ups(page: str, section: str) -> list[tuple[str, float]]:
    """The name and the last column of each row of the section's table."""
    text = page.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return [
        (name, float(ratio)) for name, ratio in re.findall(r"^\| `(.+?)` .* \**([\d.]+)\** \|$", text, re.MULTILINE)
    ]


def position(ratio: float) -> int:
    return round(LEFT + PIXELS_PER_DOUBLING * math.log2(ratio / TICKS[0]))


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}).text = text


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    groups = {section: speed_ups(page, section) for section in SECTIONS}
    bottom = ROW * (2 + sum(1 + len(rows) for rows in groups.values()))
    size = {"width": str(WIDTH), "height": str(bottom + 2 * ROW)}
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "12"} | size)
    add(svg, "rect", fill="white", width="100%", height="100%")
    add(svg, "text", "Speed-up over eager PyTorch on two cores (log scale)", x=LEFT, y=ROW, font_size=14)
    for tick in TICKS:
        x = position(tick)
        add(svg, "line", x1=x, x2=x, y1=2 * ROW, y2=bottom, stroke="#444" if tick == 1 else "#ddd")
        add(svg, "text", f"{tick}x", x=x, y=bottom + ROW, text_anchor="middle")
    y = 2 * ROW
    for section, rows in groups.items():
        y += ROW
        add(svg, "text", section, x=10, y=y - 6, font_weight="bold")
        for name, ratio in rows:
            y += ROW
            start, end = sorted((position(1), position(ratio)))
            add(svg, "text", name, x=LEFT - 10, y=y - 6, text_anchor="end")
            add(
                svg,
                "rect",
                x=start,
                y=y - 17,
                width=end - start,
                height=14,
                fill="#2b6cb0" if ratio >= 1 else "#c05621",
            )
            add(svg, "text", f"{ratio:.2f}", x=end + 5, y=y - 6)
    indent(svg)
    ElementTree(svg).write(DOCS / "speed.svg", encoding="unicode")


if __name__ == "__main__":
    main()
