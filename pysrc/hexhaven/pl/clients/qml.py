"""QGIS styles, as QML. Colours are from ColorBrewer (Cynthia Brewer), and suit colour-blind readers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring

Shape = Literal["cell", "district", "site"]

BLUES = ("#ffffcc", "#c7e9b4", "#7fcdbb", "#41b6c4", "#2c7fb8", "#253494")
REDS = ("#ffffb2", "#fed976", "#feb24c", "#fd8d3c", "#f03b20", "#bd0026")
PURPLES = ("#feebe2", "#fcc5c0", "#fa9fb5", "#f768a1", "#c51b8a", "#7a0177")
GREY = "#bdbdbd"


@dataclass(frozen=True)
class Rule:
    """A line of the legend: a class with its colour, or a heading. `condition` is a QGIS expression."""

    label: str
    condition: str = ""
    colour: str | None = None
    children: Sequence["Rule"] = field(default=())
    shown: bool = True


def text(value: str) -> str:
    """A string in a QGIS expression, where a backslash escapes."""
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def classes(column: str, breaks: Sequence[float], colours: Sequence[str], form: str, unknown: str) -> list[Rule]:
    """A class below, between and above the breaks, which `form` formats; then one for NULL."""
    name, labels = f'"{column}"', [format(limit, form) for limit in breaks]
    rules = [Rule(f"under {labels[0]}", f"{name} < {breaks[0]}", colours[0])]
    for n in range(1, len(breaks)):
        within = f"{name} >= {breaks[n - 1]} AND {name} < {breaks[n]}"
        rules.append(Rule(f"{labels[n - 1]} to {labels[n]}", within, colours[n]))
    rules.append(Rule(f"{labels[-1]} or more", f"{name} >= {breaks[-1]}", colours[len(breaks)]))
    return [*rules, Rule(unknown, f"{name} IS NULL", GREY)]


def document(shape: Shape, rules: Sequence[Rule]) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    top, symbols, numbers = SubElement(renderer, "rules", key="0"), SubElement(renderer, "symbols"), count(1)

    def add(parent: Element, rule: Rule) -> None:
        key = str(next(numbers))
        element = SubElement(
            parent, "rule", key=key, label=rule.label, filter=rule.condition, checkstate=str(int(rule.shown))
        )
        if rule.colour:
            element.set("symbol", key)
            _symbol(SubElement(symbols, "symbol", name=key), shape, rule.colour)
        for child in rule.children:
            add(element, child)

    for rule in rules:
        add(top, rule)
    return tostring(root, encoding="unicode")


def _symbol(symbol: Element, shape: Shape, colour: str) -> None:
    rgba = ",".join(map(str, [*bytes.fromhex(colour[1:]), 255]))
    options = {
        # An outline of the cell's own colour closes the hairline gaps that anti-aliasing leaves between cells.
        "cell": {"outline_color": rgba, "outline_width": "0"},
        "district": {"outline_color": "90,90,90,255", "outline_width": "0.15"},
        "site": {"outline_color": "255,255,255,255", "outline_width": "0.3", "name": "circle", "size": "3.2"},
    }[shape] | {"color": rgba}
    symbol.set("type", "marker" if shape == "site" else "fill")
    layer = SubElement(symbol, "layer", {"class": "SimpleMarker" if shape == "site" else "SimpleFill"})
    mapping = SubElement(layer, "Option", type="Map")
    for name, value in options.items():
        SubElement(mapping, "Option", type="QString", name=name, value=value)
