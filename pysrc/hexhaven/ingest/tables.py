"""Delimited text and workbooks: finding the separator and the header, and reading the rows below as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from zipfile import is_zipfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hexhaven.errors import BadData
from hexhaven.ingest import files, numbers
from hexhaven.ingest.dataset import BATCH_ROWS, DEGREES, GRID, WKT, Dataset, Issue, Raw, bare_name, tidy_text
from hexhaven.ingest.places import Region
from hexhaven.ingest.source import Source

Row = list[str]

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 100
_MAX_HEADER_ROWS = 4
_NOTE = re.compile(
    r"[#*※†]|(notes?|sources?|fuente|nota|quelle)\b|資料|说明|說明|注|註|備考|出典|자료|출처", re.IGNORECASE
)
_SHAPE = re.compile(r"(multi)?(point|linestring|polygon)[ zm]*\(", re.IGNORECASE)
_SENTENCE_BYTES = 25


def delimited(source: Source, path: Path, member: str | None) -> Dataset:
    csv.field_size_limit(files.MAX_LINE_CHARACTERS)
    sample = list(islice(_lines(files.text(path, source.encoding, member)), _SAMPLE_ROWS))

    def fit(separator: str) -> tuple[int, int, int]:
        rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(_named(rows, source), default=0), *max(((n, width) for width, n in widths.items()), default=(0, 0))

    return _dataset(source, partial(_delimited_rows, source, path, member, max(_SEPARATORS, key=fit)))


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, blocks))


def _batched(rows: Iterator[Row]) -> Iterator[pa.ListArray]:
    while cells := pa.array(islice(rows, BATCH_ROWS), pa.list_(pa.string())):
        yield cells


def _rows(batches: Iterable[pa.ListArray]) -> Iterator[Row]:
    return (row.as_py() for row in chain.from_iterable(batches))


def _delimited_rows(source: Source, path: Path, member: str | None, separator: str) -> Iterator[pa.ListArray]:
    """The file's rows, and then an error if the last one breaks off."""
    last_block = ""
    tail: list[Row] = []
    for cells in _split(
        ((last_block := block) for block in files.text(path, source.encoding, member)), separator, source
    ):
        tail = (tail + cells[-2:].to_pylist())[-2:]
        yield cells
    before, row = [[], [], *tail][-2:]
    unfinished = not last_block.endswith("\n") and 0 < len(row) < len(before)
    if unfinished and not _NOTE.match(row[0]) and (len(row) > 1 or numbers.looks_numeric(row[0])):
        raise files.damaged(path, f"Its last line stops after {len(row)} of {len(before)} columns.")


def _split(blocks: Iterator[str], separator: str, source: Source) -> Iterator[pa.ListArray]:
    """Up to the first quotation mark a plain split is right, and it is five times as fast as the csv module."""
    lines_done = 0
    for block in blocks:
        if '"' in block:
            reader = csv.reader(_lines(chain([block], blocks)), delimiter=separator, skipinitialspace=True, strict=True)
            try:
                yield from _batched(reader)
            except csv.Error as error:
                line = lines_done + reader.line_num
                raise BadData(
                    f"{source.label} is cut short, or has a stray quotation mark, by line {line}",
                    detail=f"{error}.",
                    hint="Mend that line, or export the file again.",
                ) from None
        else:
            lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").values
            lines_done += len(lines)
            yield pc.split_pattern(lines, separator)


def workbook(source: Source, path: Path, member: str | None) -> Dataset:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    content = io.BytesIO(b"".join(files.chunks(path, member, files.MAX_WORKBOOK_BYTES)))
    if is_zipfile(content):
        files.members(path, content, files.MAX_WORKBOOK_BYTES)
    content.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise files.damaged(path, error) from None

    def rows(name: str) -> Iterator[Row]:
        # The rows start at the top of the sheet, and the columns at the first that is used.
        return (list(map(_cell_text, row)) for row in sheets[name].iter_rows())

    names = [name for name in names if sheets[name].height]
    if source.layer is None:
        # A sheet of notes beside the data is no choice to make: it lacks the columns.
        named = {name: max(_named(list(islice(rows(name), _SAMPLE_ROWS)), source)) for name in names}
        names = [name for name in names if named[name]] or names
    chosen = names[files.choose_layer(path, names, source.layer)]
    return _dataset(source, lambda: _batched(rows(chosen)))


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        # A fourth decimal keeps a true number, such as 1.234, from looking like a thousand and more.
        return str(int(value)) if value.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))
    if isinstance(value, datetime | time):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _named(rows: list[Row], source: Source) -> list[int]:
    """For each row, how many of the column names that the study file gives, or that coordinates have, it holds."""
    wanted = set(map(bare_name, source.columns().values()))
    wanted |= {bare_name(name) for field in source.usual_columns().values() for name in field.usual}
    wanted |= set(chain(*DEGREES, *GRID, WKT)) if source.has_places else set()
    return [len(wanted.intersection(bare_name(cell) for cell in row if 0 < len(cell) < 200)) for row in rows]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_rows(sample: list[Row], source: Source) -> tuple[int, int, int]:
    """The first header row, the main one, and the first row below them all."""
    named = _named(sample, source)
    widest = max(map(_filled, sample))
    # A title may be one of the names, as "Population" is, but it stands alone in the first column.
    ranks = [
        (count if _filled(row[1:]) else 0, 2 * _filled(row) > widest) for count, row in zip(named, sample, strict=True)
    ]
    first = main = ranks.index(max(ranks))
    while first > 0 and main - first < _MAX_HEADER_ROWS - 1 and _filled(sample[first - 1]) > 1:
        first -= 1
    end = main + 1
    # A name that the study file gives may be in a lower row, even one of numbers, as years are.
    header = [set(map(bare_name, row)) - {""} for row in sample[: main + _MAX_HEADER_ROWS]]
    for name in map(bare_name, source.columns().values()):
        spans = {"", *header[main]}
        found = (n for n in range(first, len(header)) if any(name == a + b for a in spans for b in header[n]))
        end = max(end, next(found, main) + 1)
    while end < min(len(sample), main + _MAX_HEADER_ROWS) and (
        _divides(sample[end], sample[end - 1]) or _heads(sample[end], sample[end + 1 :])
    ):
        end += 1
    return first, main, end


def _divides(row: Row, above: Row) -> bool:
    """Whether a row has the look of merged cells: blank under the first heading, and filled under a gap after one."""
    filled = [(bool(upper.strip()), bool(lower.strip())) for upper, lower in zip(above, row, strict=False)]
    return filled[:1] == [(True, False)] and ((True, True), (False, True)) in pairwise(filled)


def _heads(row: Row, below: list[Row]) -> bool:
    """Whether a row has no numbers, and has words over columns that do."""
    if any(numbers.looks_numeric(cell) or numbers.looks_like_angle(cell) or _SHAPE.match(cell) for cell in row):
        return False
    for n, cell in enumerate(row):
        under = [other[n] for other in below if n < len(other) and not numbers.is_blank(other[n])]
        if not numbers.is_blank(cell) and 2 * sum(map(numbers.looks_numeric, under)) >= len(under) > 0:
            return any(map(numbers.looks_numeric, under))
    return False


def _headings(header: list[Row], main: int) -> list[list[str]]:
    width = max(map(len, header[main:]))
    levels = [[" ".join(cell.split()) for cell in row[:width]] + [""] * (width - len(row)) for row in header]
    columns = [list(cells) for cells in zip(*levels, strict=True)]
    # A heading that spans columns is written once, over the first of them.
    for left, cells in pairwise(columns):
        blanks = next((level for level, cell in enumerate(cells) if cell), 0)
        cells[:blanks] = left[:blanks]
    uses = Counter(cells[main] for cells in columns)
    headings = []
    for cells in columns:
        path = list(dict.fromkeys(filter(None, cells)))
        runs = [" ".join(path[start:stop]) for start in range(len(path)) for stop in range(len(path), start, -1)]
        headings.append([cells[main] if cells[main] and uses[cells[main]] == 1 else " ".join(path), *runs])
    return headings


def _dataset(source: Source, read: Callable[[], Iterator[pa.ListArray]]) -> Dataset:
    sample = list(islice(_rows(read()), _SAMPLE_ROWS))
    if not any(map(_filled, sample)):
        raise BadData(f"{source.label} is empty", hint="Download or export it again.")
    first, main, end = _header_rows(sample, source)
    headings = _headings(sample[first:end], main - first)

    def batches(region: Region | None) -> Iterator[Raw]:
        issues = [Issue(n + 1, "left out", "a second header row", harmless=True) for n in range(main + 1, end)]
        done = 0
        for cells in read():
            raw = _raw(cells[max(end - done, 0) :], max(end, done) + 1, len(headings))
            raw.issues += issues
            yield raw
            done, issues = done + len(cells), []

    return Dataset(headings, batches)


def _raw(cells: pa.ListArray, start: int, width: int) -> Raw:
    """Rows of any length as columns, without the empty rows, the footnotes and the rows that overflow."""
    texts = tidy_text(cells.flatten())
    offsets = np.concatenate([[0], np.cumsum(cells.value_lengths().to_numpy())])
    used = pc.binary_length(texts).to_numpy() > 0
    running = np.concatenate([[0], np.cumsum(used)])
    filled = np.diff(running[offsets])
    overflows = running[offsets[1:]] > running[np.minimum(offsets[:-1] + width, offsets[1:])]
    keep = (filled > 0) & ~overflows
    reason = f"more cells than the header's {width}, so they may have shifted"
    issues = [Issue(start + int(n), "left out", reason) for n in np.flatnonzero(overflows)]
    for n in np.flatnonzero(keep & (filled == 1) & (width > 1)):
        text = "".join(cells[n].as_py()).strip()
        if _NOTE.match(text) or (len(text.encode()) > _SENTENCE_BYTES and not _SHAPE.match(text)):
            keep[n] = False
            issues.append(Issue(start + int(n), "left out", f'a note, not a record: "{text[:60]}"', harmless=True))
    begins, ends = offsets[:-1][keep], offsets[1:][keep]
    used = np.append(used, np.zeros(width, bool))
    columns = [texts.take(pa.array(begins + n, mask=(begins + n >= ends) | ~used[begins + n])) for n in range(width)]
    return Raw(start + np.flatnonzero(keep), columns, issues=issues)
