"""Joining the rows of a table with no geometry to districts, by code or by name. It never guesses."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_TOTAL = re.compile(
    r"(grand|sub)?(total(es|e|s|general)?|sum)|all(districts)?|gesamt|insgesamt|jumlah|toplam|итого|всего|कुल|जम्मा"
    r"|[合總総总小共]?[計计]|[總総总][數数]|全[市県縣县省國国区區]|[합총소]?계|전체"
)
_LATIN_ACCENTS = re.compile("(?<=[a-zA-Z])[\u0300-\u036f]+")
_SPELLINGS = str.maketrans("臺ヶıёيك", "台ケiеیک")


@dataclass(frozen=True)
class District:
    district_id: str
    name: str | None = None
    aliases: Sequence[str] = ()  # Fuller names, such as the county's and the district's together


@dataclass(frozen=True)
class Match:
    """A row's district, or else the reason that it has none."""

    district_id: str | None
    reason: str | None = None


def plain(name: str) -> str:
    """A name without its letter case, width, accents, spaces and punctuation."""
    bare = unicodedata.normalize("NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", name)))
    return "".join(c for c in bare.casefold().translate(_SPELLINGS) if unicodedata.category(c)[0] in "LMN")


def _code(text: str) -> str:
    """A code as it would be after a trip through a spreadsheet. Its punctuation counts: 1-12 is not 11-2."""
    text = unicodedata.normalize("NFKC", text).strip().casefold().removeprefix("=").strip("'\"")
    number = re.fullmatch(r"0*(\d+)(\.0+)?", text)
    return number[1] if number else text


def match(keys: Iterable[str | None], districts: Iterable[District], *, once: bool = False) -> list[Match]:
    """The district of each key. With `once`, rows that share a district are all turned down."""
    forms = (str, _code, plain)
    known: list[dict[str, set[str]]] = [defaultdict(set) for _ in forms]
    for district in districts:
        code, names = [district.district_id], [district.name or "", *district.aliases]
        for form, index, texts in zip(forms, known, (code, code, names), strict=True):
            for text in filter(None, texts):
                index[form(text)].add(district.district_id)

    def find(key: str | None) -> Match:
        if key is None or not plain(key):
            return Match(None, "names no district")
        for form, index in zip(forms, known, strict=True):
            if found := sorted(index.get(form(key), ())):
                if len(found) > 1:
                    return Match(None, f'"{key}" is ambiguous: it could be district {" or ".join(found[:5])}')
                return Match(found[0])
        return Match(
            None, f'"{key}" is a total row' if _TOTAL.fullmatch(plain(key)) else f'"{key}" matches no district'
        )

    matches = [find(key) for key in keys]
    rows = Counter(found.district_id for found in matches if once and found.district_id is not None)
    return [
        Match(None, f"district {m.district_id} has {rows[m.district_id]} rows, and one may be a total")
        if m.district_id is not None and rows[m.district_id] > 1
        else m
        for m in matches
    ]
