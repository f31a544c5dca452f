"""SVG pictures. Their type is monospaced, so that text can be measured without a font file."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_LETTER, _LINE = 7.3, 16  # the width of a letter and the height of a line at 12 pixels
_MARGIN, _PADDING, _TOP = 20, 8, 52
BOX_LETTERS, _COLUMN_GAP, _ROW_GAP = 36, 40, 10
_BAR_LENGTH, _BAR_PITCH = 400, 22
_INK, _FAINT_INK, _EDGE, _ACCENT = "#1b2733", "#4d5b69", "#b4c0cc", "#2f6fb0"
_CONSOLE = Console()
_BOX_STYLES = {
    "inner": {"fill": "#f4f6f8", "stroke": _EDGE},
    "leaf": {"fill": "#e6f0fa", "stroke": _ACCENT},
    "cut": {"fill": "#fff", "stroke": _FAINT_INK, "stroke_dasharray": "4 3"},
}


class Box(NamedTuple):
    heading: str
    details: list[str]
    tooltip: str
    share: float  # of all rows: how thick the line to it is
    kind: Literal["inner", "leaf", "cut"]
    children: list["Box"]


def _add(
    parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: float | str
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
    return element


def _document(
    title: str, drawing: ElementTree.Element, width: float, height: float, notes: list[str]
) -> str:
    width = max(width, 1.25 * _LETTER * cell_len(title), *(_LETTER * cell_len(n) for n in notes))
    size = round(width + 2 * _MARGIN), round(_TOP + height + _LINE * len(notes) + 1.5 * _MARGIN)
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    root.attrib |= {"width": str(size[0]), "height": str(size[1])}
    root.set("viewBox", f"0 0 {size[0]} {size[1]}")
    _add(root, "title", title)
    _add(root, "rect", width="100%", height="100%", fill="#fff")
    page = _add(root, "g", font_family=_FONT, font_size=12, fill=_INK)
    _add(page, "text", title, x=_MARGIN, y=32, font_size=15, font_weight="bold")
    drawing.set("transform", f"translate({_MARGIN} {_TOP})")
    page.append(drawing)
    for number, note in enumerate(notes):
        y = _TOP + height + _MARGIN + _LINE * (number + 0.25)
        _add(page, "text", note, x=_MARGIN, y=y, fill=_FAINT_INK)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def wrapped(text: str, width: int = BOX_LETTERS) -> list[str]:
    """Break text into lines, counting wide letters twice."""
    return [line.plain.rstrip() for line in Text(text).wrap(_CONSOLE, width)]


class _Placed:
    """A box and its descendants, which together take up a band of `span` pixels."""

    def __init__(self, box: Box, depth: int = 0) -> None:
        self.box, self.depth, self.heading = box, depth, wrapped(box.heading)
        self.lines = self.heading + [line for text in box.details for line in wrapped(text)]
        self.children = [_Placed(child, depth + 1) for child in box.children]
        self.height, self.middle = _LINE * len(self.lines) + 1.5 * _PADDING, 0.0
        self.span: float = max(self.height + _ROW_GAP, sum(c.span for c in self.children))

    def place(self, top: float) -> Iterator["_Placed"]:
        """Set each box's `middle`, and yield it."""
        start = top + (self.span - sum(child.span for child in self.children)) / 2
        for child in self.children:
            yield from child.place(start)
            start += child.span
        middles = [child.middle for child in self.children] or [top]
        reach = (self.height + _ROW_GAP) / 2
        self.middle = min(max(sum(middles) / len(middles), top + reach), top + self.span - reach)
        yield self


def _draw_box(drawing: ElementTree.Element, node: _Placed, left: float, width: float) -> None:
    group, top = _add(drawing, "g"), node.middle - node.height / 2
    _add(group, "title", node.box.tooltip)
    style = _BOX_STYLES[node.box.kind]
    _add(group, "rect", None, x=left, y=top, width=width, height=node.height, rx=5, **style)
    for number, line in enumerate(node.lines):
        font = {"font_weight": "bold"} if number < len(node.heading) else {"fill": _FAINT_INK}
        _add(group, "text", line, x=left + _PADDING, y=top + 2 + _LINE * (number + 1), **font)


def tree_picture(title: str, root: Box, notes: list[str]) -> str:
    """Draw from left to right, which leaves room for long names and equations."""
    tree, drawing = _Placed(root), ElementTree.Element("g")
    nodes, left = list(tree.place(0)), 0.0
    for depth in range(max(node.depth for node in nodes) + 1):
        column = [node for node in nodes if node.depth == depth]
        width = _LETTER * max(cell_len(text) for n in column for text in n.lines) + 2 * _PADDING
        right, bend = left + width, _COLUMN_GAP / 2
        for node in column:
            for child in node.children:
                drop = child.middle - node.middle
                curve = f"M{right:.1f} {node.middle}c{bend} 0 {bend} {drop} {_COLUMN_GAP} {drop}"
                thickness = 1 + 9 * child.box.share
                _add(drawing, "path", d=curve, fill="none", stroke=_EDGE, stroke_width=thickness)
            _draw_box(drawing, node, left, width)
        left = right + _COLUMN_GAP
    return _document(title, drawing, left - _COLUMN_GAP, tree.span, notes)


def bar_picture(title: str, bars: list[tuple[str, str, float]], notes: list[str]) -> str:
    """Draw (label, tooltip, share) for each bar, the longest first."""
    drawing = ElementTree.Element("g")
    left = _LETTER * max((cell_len(label) for label, _, _ in bars), default=0) + _PADDING
    for number, (label, tooltip, share) in enumerate(bars):
        group, top = _add(drawing, "g"), number * _BAR_PITCH
        length = max(1.0, _BAR_LENGTH * share / bars[0][2])
        _add(group, "title", tooltip)
        _add(group, "text", label, x=left - _PADDING, y=top + 12, text_anchor="end")
        _add(group, "rect", x=left, y=top, width=length, height=_LINE, fill=_ACCENT)
        _add(group, "text", f"{share:.1%}", x=left + length + 6, y=top + 12, fill=_FAINT_INK)
    return _document(title, drawing, left + _BAR_LENGTH + 50, _BAR_PITCH * len(bars), notes)
