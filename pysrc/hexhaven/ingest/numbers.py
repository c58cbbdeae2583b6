"""Numbers and coordinates as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_BLANKS = {
    *("", "-", "--", "—", "ー", ".", "..", "...", ":", "x", "?", "*", "***", "na", "n/a", "n.a.", "#n/a", "nan"),
    *("null", "none", "\\n", "nd", "n.d.", "n/d", "s/d", "k.a."),
}
_SIGNS = str.maketrans("−–’′”٫٬", "--''\".,", "\u200b\u200e\u200f\ufeff")
_OTHER_DIGITS = re.compile(r"[^\D0-9]")
_FOOT_M = 0.3048
# Only these are read. An unknown one may be a multiplier, and dropping it would change the number.
_COUNTS = {
    **dict.fromkeys(("", "人", "名", "명", "people", "person", "persons", "personas", "personnes", "personen"), 1.0),
    **dict.fromkeys(("pers", "pax", "hab", "orang", "jiwa", "kişi", "beds", "places", "plazas"), 1.0),
    **dict.fromkeys(("千", "千人", "천명", "thousand", "thousands", "milliers", "tsd", "ribu", "тыс"), 1e3),
    **dict.fromkeys(("万", "万人", "萬", "萬人", "만", "만명"), 1e4),
    **dict.fromkeys(("million", "millions"), 1e6),
}
_UNITS = {
    **_COUNTS,
    **dict.fromkeys(("m", "metres", "meters", "米", "公尺", "m2", "sqm", "平方米", "平方公尺", "m/s", "g"), 1.0),
    **dict.fromkeys(("$", "€", "£", "¥", "usd", "eur", "円", "元", "원"), 1.0),
    **dict.fromkeys(("ft", "feet", "'"), _FOOT_M),
    **dict.fromkeys(("ft2", "sq ft"), _FOOT_M**2),
    "ha": 1e4,
    "km2": 1e6,
}
_REMARK = re.compile(r".*[(\[](?:(?:in|en) |(?:unit|[单単單]位|단위) ?: ?)?(.+?)\.?[)\]]")
_THOUSANDS = re.compile(r"(x ?1|1|')?[ .,]?000s?|miles|(thousands?|miles|milliers|ribu|тыс)\.? .+")
_WRITTEN = re.compile(r"[$€£¥]? ?([+-]?)[$€£¥]?([.,]?\d(?:[\d.,' _]*\d)?)\.?(e[+-]?\d+)? ?(.*?)\.?")
_GROUPED = re.compile(r"\d*|[1-9]\d{0,2}(?:_\d{2,3})*_\d{3}")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([nsew+-]?) ?{_PART}(?: ?(?:[°o˚度:]|deg)| |-|$|(?=[nsew]))"
    rf"(?: ?{_PART}(?: ?['分:]| |-|$|(?=[nsew]))"
    rf"(?: ?{_PART} ?(?:''|[\"秒])?)?)? ?([nsew]?)"
)
_HEMISPHERES = {"北緯": "n", "北纬": "n", "南緯": "s", "南纬": "s", "東経": "e", "東經": "e", "东经": "e", "西经": "w"}


class Ambiguous(ValueError):
    """Carries a number that may have a thousands separator or a decimal mark."""


def _tidy(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).casefold().split()).removeprefix("'")
    text = _OTHER_DIGITS.sub(lambda digit: str(int(digit[0])), text)
    # Some ledgers put the minus sign last.
    return "-" + text[:-1] if text.endswith("-") and text[:1].isdigit() else text


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or holds a usual sign for "no figure"."""
    return _tidy(text) in _BLANKS


def _split(text: str) -> re.Match[str] | None:
    written = _WRITTEN.fullmatch(_tidy(text))
    return written if written and written[4] in _UNITS else None


def looks_numeric(text: str) -> bool:
    return _split(text) is not None


def heading_unit(heading: str, counts: bool) -> str | None:
    """The unit in a heading such as "Population (thousands)" or "面積(ha)", if it changes the numbers."""
    if (remark := _REMARK.fullmatch(_tidy(heading))) is None:
        return None
    unit = "thousands" if counts and _THOUSANDS.fullmatch(remark[1]) else remark[1]
    return unit if (_COUNTS if counts else _UNITS).get(unit, 1) != 1 else None


def scale(unit: str | None) -> float:
    """What takes a unit to people, metres or square metres."""
    return _UNITS.get(_tidy(unit or ""), math.nan)


def _own_mark(digits: str) -> str | None:
    """The decimal mark that a number's form proves. 1234 has none, and 1,234 reads either way."""
    marks = [mark for mark in digits if mark in ".,"]
    if not marks or _EITHER.fullmatch(digits):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else _OTHER_MARK[marks[-1]]


def number(text: str, decimal: str = ".", unit: str | None = None, counts: bool = False) -> float:
    """The value of "2,054人" or "1 234,5 m", or NaN.

    `decimal` settles only what reads either way. `unit` is that of the column's bare numbers, and of the result.
    In a column that `counts` people, an area or a length is no figure.
    """
    written = _split(text)
    if written is None or (counts and written[4] not in _COUNTS):
        return math.nan
    sign, digits, exponent, own_unit = written.groups("")
    whole, _, fraction = digits.partition(_own_mark(digits) or decimal)
    whole = re.sub(r"[.,' ]", "_", whole)
    if not _GROUPED.fullmatch(whole) or not (fraction or "0").isdecimal():
        return math.nan
    return float(f"{sign}{whole or 0}.{fraction}{exponent}") * (_UNITS[own_unit] / scale(unit) if own_unit else 1)


def _digits(texts: Iterable[str]) -> list[str]:
    return [written[2] for text in texts if (written := _split(text)) and not math.isnan(number(text))]


def proved_marks(texts: Iterable[str]) -> set[str]:
    return set(filter(None, map(_own_mark, _digits(texts))))


def decimal_mark(texts: list[str], counts: bool, elsewhere: set[str]) -> str:
    """The decimal mark of a column, given those that the rest of its file proves. Raises Ambiguous if it is open."""
    digits = _digits(texts)
    either = list(filter(_EITHER.fullmatch, digits))
    proved = proved_marks(texts)
    if not either:
        return min(proved, default=".")
    mark = either[0][-4]
    # Among counts such as 1,234 and 2,500, a lone 12,5 is as likely a slip as a proof.
    outvoted = counts and mark in proved and len(either) > sum(_own_mark(other) is not None for other in digits)
    if len(proved) == 1 and not outvoted:
        return min(proved)
    if not proved and all(other[-4] == mark for other in either):
        # A program writes 0 so among fractions too.
        if counts and (len(either) < len(digits) - digits.count("0") or (mark == "," and "," not in elsewhere)):
            return _OTHER_MARK[mark]
        if not counts and len(elsewhere) == 1:
            return min(elsewhere)
        if not counts and mark == ".":
            return mark
    raise Ambiguous(either[0])


def angle(text: str, hemispheres: str) -> float:
    """Degrees from "35°41'22.5\" N" and its like. `hemispheres` is "ns" or "ew"; the other axis gives NaN."""
    text = _tidy(text)
    for word, letter in _HEMISPHERES.items():
        text = text.replace(word, letter)
    written = _ANGLE.fullmatch(text)
    if written is None:
        return math.nan
    before, *parts, after = written.groups("")
    parts = [part.replace(",", ".") for part in parts if part]
    if (before and after) or (before + after) not in ("", "+", "-", *hemispheres):
        return math.nan
    if any("." in part for part in parts[:-1]) or any(float(part) >= 60 for part in parts[1:]):
        return math.nan
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return -degrees if (before + after) in ("-", "s", "w") else degrees


def looks_like_angle(text: str) -> bool:
    return not (math.isnan(angle(text, "ns")) and math.isnan(angle(text, "ew")))


def plain(texts: pa.Array) -> NDArray[np.float64] | None:
    """A column's values if all are empty or as a program prints them, which is the quick case."""
    try:
        return np.array(texts.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def reads_one_way(texts: pa.Array) -> bool:
    """Whether a column of plain numbers has no point, or has one that cannot separate thousands."""
    # The first few nearly always settle it.
    for part in (texts[:256], texts):
        pointed = part.filter(pc.match_substring(part, "."))
        if pc.all(pc.match_substring_regex(pointed, f"^[+-]?{_EITHER.pattern}$")).as_py() is False:
            return True
    return not pointed


def are_quantities(texts: pa.Array) -> bool:
    """Whether a column holds only numbers, and none that a leading zero or its length shows to be a code."""
    if pc.any(pc.match_substring_regex(texts, r"^0\d|^\d{16}")).as_py():
        return False
    return plain(texts) is not None or all(
        is_blank(text) or looks_numeric(text) for text in texts.unique().drop_null().to_pylist()
    )
