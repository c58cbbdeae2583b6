"""Drafting a study file from the files in a folder. What cannot be told for sure is left as a comment."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hexhaven.errors import AlreadyExists, HexhavenError, NotFound
from hexhaven.ingest import files, records
from hexhaven.ingest.columns import BY_COORDINATES, BY_DISTRICT
from hexhaven.ingest.dataset import bare_name
from hexhaven.ingest.source import Source

# In order: the first role whose word is in a file's name takes the file.
_WORDS = {
    "hazards": r"hazard|flood|liquefaction|landslide|tsunami|inundation",
    "shelters": r"shelter|evacuation|refug|albergue|避難|避难|대피",
    "candidates": r"candidate",
    "population": r"\bpop\b|population|census|worldpop|\bppp\b|poblaci|人口|인구",
    "elevation": r"\bd[est]m\b|elevation|srtm|terrain|標高|高程",
    "roads": r"road|street|highway|道路",
    "buildings": r"building|建物|建築|建筑",
    "pois": r"\bpois?\b|amenit",
    "faults": r"fault|断層|斷層|断层",
    "rivers": r"river|waterway|河",
    "ndvi": r"ndvi",
    "gdp": r"gdp",
    "vs30": r"\bvs\b",
    "districts": r"district|boundar|\badm|municip|\bwards?\b|count(y|ies)|commune|行政",
}
_NAME = r"name|nombre|nom|.*(名称|名稱|명칭|시설명)|(town|district|shelter|site)name"
_CODE = r"code|(district|town|adm\d)p?(id|code)|geoid|id"
_PEOPLE = r"population|pop|pop\d{4}|people|jinko|poblaci[oó]n|.*人口数?|인구"
_COLUMNS = {
    "districts": {"id": _CODE, "name": _NAME},
    "population": {"value": _PEOPLE},
    "shelters": {"name": _NAME, "capacity": r"capacity|capacidad|.*(収容|收容|容纳|수용).*(人数|人數|인원)"},
    "candidates": {"name": _NAME, "class": r"class", "capacity": r"capacity", "cost": r"cost"},
    "roads": {"class": r"highway|fclass|class"},
    "buildings": {"height": r"heightm|height"},
    "pois": {"class": r"subclass|fclass|amenity|class"},
    **{role: {"value": f"{role}|value"} for role in ("elevation", "ndvi", "gdp", "vs30")},
}
_REQUIRED = ("districts", "population")


@dataclass
class _Table:
    role: str
    keys: dict[str, str]
    columns: list[str] = field(default_factory=list)
    doubt: str | None = None


def write(folder: Path) -> tuple[Path, list[str]]:
    """Write `study.toml` in a folder. Returns its path, and what the user has yet to settle."""
    if not folder.is_dir():
        raise NotFound(f'"{folder}" is not a folder', hint="Give the folder that holds your data files.")
    target = folder / "study.toml"
    if target.exists():
        raise AlreadyExists(f'"{target}" already exists', hint="Move it away to draft a new one.")
    tables, unused = [], []
    for path in _data_files(folder):
        file = path.relative_to(folder).as_posix()
        words = " ".join(re.findall(r"[^\W\d_]+", file.casefold()))
        role = next((role for role, pattern in _WORDS.items() if re.search(pattern, words)), None)
        if files.suffix(file) in (".pbf", ".osm"):
            tables.append(_Table("osm", {"file": file}))
        elif role:
            tables.append(_examine(role, folder, file))
        else:
            unused.append(file)
    tables = _settled(_mosaics(tables, folder))
    todo = [f"[{table.role}] {table.keys['file']}: {table.doubt}" for table in tables if table.doubt]
    todo += [
        f'[districts] {table.keys["file"]}: name its columns with "id" and "name", or districts get row numbers.'
        for table in tables
        if table.role == "districts" and table.columns and not table.keys.keys() & {"id", "name"}
    ]
    todo += [f"[{role}] is required, and no file looks like it." for role in _REQUIRED if role not in _roles(tables)]
    name = re.sub(r"\W+", "_", folder.resolve().name.casefold()).strip("_").removeprefix("pg_")[:20] or "study"
    lines = ["# A draft: check each table. docs/study-file.md describes every key.", f"name = {_quoted(name)}"]
    lines += ["resolution = 9  # cells of 0.1 km²; take 7 or 6 for a country"]
    lines += [line for table in tables for line in _lines(table, _roles(tables)[table.role] > 1)]
    lines += ["", "# Not used, as their names do not tell their roles:", *map(_comment, unused)] if unused else []
    with target.open("x", encoding="utf-8") as stream:
        stream.write("\n".join(lines) + "\n")
    return target, todo


def _roles(tables: list[_Table]) -> Counter[str]:
    return Counter(table.role for table in tables)


def _data_files(folder: Path) -> list[Path]:
    found = [path for pattern in ("*", "*/*") for path in sorted(folder.glob(pattern))]
    endings = set(files.KNOWN) - {".txt", ".xml"}
    shown = [path for path in found if not any(part[0] in ".~" for part in path.relative_to(folder).parts)]
    return [path for path in shown if files.suffix(path.name) in endings]


def _examine(role: str, folder: Path, file: str) -> _Table:
    table = _Table(role, {"file": file})
    try:
        source = Source(file=str(folder / file))
        if files.is_raster(source.location):
            from hexhaven.ingest.rasters import Mosaic

            Mosaic(source)
            return table
        table.columns = [names[0] for names in records.open_dataset(source).headings]
        for key, patterns in _COLUMNS.get(role, {}).items():
            if found := _column(table.columns, patterns):
                table.keys[key] = found
            elif key == "value" or role == "pois":
                table.doubt = f'Name its column with "{key}".'
        # Reading some rows shows coordinates in an undeclared grid.
        for count, _ in enumerate(records.Records(source).batches()):
            if count:
                break
    except HexhavenError as error:
        table.doubt = " ".join(filter(None, (f"{error.message}.", error.detail, error.hint)))
        if role in ("population", "gdp") and error.hint == BY_COORDINATES:
            table.doubt += BY_DISTRICT
    return table


def _column(columns: list[str], pattern: str) -> str | None:
    """The one column that fits. Of several, none is chosen, unless one is the pattern's first word."""
    found = [name for name in columns if re.fullmatch(pattern, bare_name(name))]
    best = [name for name in found if bare_name(name) == pattern.partition("|")[0]] or found
    return best[0] if len(best) == 1 else None


def _mosaics(tables: list[_Table], folder: Path) -> list[_Table]:
    """Name a subfolder in place of its rasters, if they are tiles: all of one role, and on one grid."""
    from hexhaven.ingest.rasters import Mosaic

    for parent in sorted({Path(table.keys["file"]).parent for table in tables} - {Path()}):
        inside = [table for table in tables if Path(table.keys["file"]).parent == parent]
        tiles = [table for table in inside if files.suffix(table.keys["file"]) in files.RASTERS]
        if len(tiles) > 1 and len(_roles(tiles)) == 1:
            with suppress(HexhavenError):
                Mosaic(Source(file=str(folder / parent)))
                tables = [table for table in tables if table not in tiles[1:]]
                tiles[0].keys["file"] = parent.as_posix()
    return tables


def _settled(tables: list[_Table]) -> list[_Table]:
    """In the study file's order, with no role taken twice where that may count people twice."""
    for table in [table for table in tables if table.role == "districts" and "population" not in _roles(tables)]:
        if people := _column(table.columns, _PEOPLE):
            tables.append(_Table("population", {"file": table.keys["file"], "value": people}))
    for role in (*_REQUIRED, "elevation", "gdp", "ndvi", "vs30", "osm"):
        for other in [table for table in tables if table.role == role and not table.doubt][1:]:
            other.doubt = "Another file has this role. Keep the right one."
    order = [*_REQUIRED, "shelters", *_WORDS, "osm"]
    return sorted(tables, key=lambda table: order.index(table.role))


def _lines(table: _Table, several: bool) -> list[str]:
    heading = f"[[{table.role}]]" if several and table.role not in ("districts", "osm") else f"[{table.role}]"
    lines = [heading, *(f"{key} = {_quoted(value)}" for key, value in table.keys.items())]
    if table.doubt:
        lines = list(map(_comment, [f"To settle: {table.doubt}", *lines]))
    return ["", *lines, *([_comment(f"Columns: {', '.join(table.columns[:40])}")] if table.columns else [])]


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
