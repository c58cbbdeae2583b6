"""Vector formats: GeoParquet through Arrow, and the rest through GDAL."""

import json
import struct
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hexhaven.errors import BadData
from hexhaven.ingest import files, places
from hexhaven.ingest.dataset import BATCH_ROWS, Dataset, Raw
from hexhaven.ingest.places import Region
from hexhaven.ingest.source import Source

# The first feature's id in the formats that have a spatial index. In the others, features are counted.
_FIRST_ID = {"GPKG": 1, "OpenFileGDB": 1, "ESRI Shapefile": 0, "FlatGeobuf": 0}
_CURVE_TYPES = range(8, 13)
# Smaller files are read whole, so that rows with no geometry are seen and listed.
_INDEXED_FROM_ROWS = 250_000


@contextmanager
def _reading(source: Source, path: Path) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except UnicodeError:
        raise files.undecodable(path, source.encoding) from None
    except (DataSourceError, DataLayerError, OSError, pa.ArrowException) as error:
        raise files.damaged(path, error) from None


def through_gdal(source: Source, path: Path, member: str | None) -> Dataset:
    import pyogrio

    address: str | bytes = files.gdal_address(path, member)
    kind = files.suffix(member or path.name)
    is_shapefile = kind == ".shp"
    if is_shapefile:
        _check_whole(path, member)
    elif source.encoding and "json" in kind:
        address = "".join(files.text(path, source.encoding, member)).encode()
    options: dict[str, Any] = {"encoding": source.encoding} if is_shapefile else {}
    with _reading(source, path):
        names = [str(name) for name, _ in pyogrio.list_layers(address)]
        chose_member = member is not None and len(names) == 1
        options["layer"] = files.choose_layer(path, names, None if chose_member else source.layer)
        info = pyogrio.read_info(address, **options)
        if is_shapefile and not source.encoding and info["encoding"] != "UTF-8":
            # With no .cpg the readers would take the text for Latin-1, which turns any other script into nonsense.
            options["encoding"] = "utf-8"
            info = pyogrio.read_info(address, **options)
    if not info["features"]:
        raise BadData(f"{source.label} has no rows", hint="Export it again, or leave it out.")
    fields = [str(name) for name in info["fields"]]
    # A table's own row number is a column only if a key names it, or else no two records would be identical.
    id_column = info["fid_column"].casefold()
    with_ids = id_column not in map(str.casefold, fields) and id_column in map(str.casefold, source.columns().values())
    first_id = _FIRST_ID.get(info["driver"])
    has_geometry = info["geometry_type"] is not None

    def batches(region: Region | None) -> Iterator[Raw]:
        box = None
        if region and first_id is not None and info["features"] >= _INDEXED_FROM_ROWS:
            box = places.box_in(source.crs or info["crs"], region)
        count = 0
        with _reading(source, path):
            stream = pyogrio.open_arrow(
                address, bbox=box, return_fids=True, batch_size=BATCH_ROWS, use_pyarrow=True, **options
            )
            with stream as (_, reader):
                for batch in reader:
                    ids, *columns = batch.columns
                    wkb = _plain(columns.pop()) if has_geometry else None
                    if wkb is not None and _has_curves(wkb):
                        # GDAL's Arrow stream keeps arcs, and this slower way turns them into straight pieces.
                        straight = pyogrio.raw.read(address, fids=ids.to_numpy(), columns=[], **options)[2]
                        wkb = pa.array(straight, pa.binary())
                    if not _is_text(columns):
                        raise files.undecodable(path, source.encoding)
                    rows = np.arange(len(ids)) + count if box is None else ids.to_numpy() - first_id
                    count += len(ids)
                    yield Raw(rows + 1, columns + [ids] * with_ids, wkb)
        # A shapefile's count takes in rows that are marked as deleted.
        if box is None and count < info["features"] and not is_shapefile:
            raise files.damaged(path, f"Only {count:,} of its {info['features']:,} features are there.")

    return Dataset([[name] for name in fields + [id_column] * with_ids], batches, has_geometry, info["crs"], typed=True)


def _check_whole(path: Path, member: str | None) -> None:
    """GDAL reads a shapefile that has lost its end, or its table, as far as it goes."""
    folder: Any = zipfile.Path(path, member).parent if member else path.parent
    stem = Path(member or path).stem
    parts = {part.name.lower()[-4:]: part for part in folder.iterdir() if part.name[:-4] == stem}
    for ending in (".shp", ".shx", ".dbf"):
        if ending not in parts:
            raise BadData(f'"{stem}{ending}" is missing', hint="Keep all of a shapefile's parts together.")
        part = parts[ending]
        with part.open("rb") as stream:
            header = stream.read(32).ljust(32, b"\xff")
        rows, start, width = struct.unpack_from("<IHH", header, 4)
        stated = start + rows * width if ending == ".dbf" else 2 * int.from_bytes(header[24:28])
        size = part.stat().st_size if isinstance(part, Path) else part.root.getinfo(part.at).file_size
        if size < stated:
            raise files.damaged(path, f'"{part.name}" has {size:,} bytes, and should have {stated:,}.')


def _plain(column: pa.Array) -> pa.Array:
    return (column.storage if isinstance(column, pa.ExtensionArray) else column).cast(pa.binary())


def _has_curves(wkb: pa.Array) -> bool:
    types = pc.binary_slice(wkb, 1, 3).unique().drop_null().to_pylist()
    return any(int.from_bytes(code, "little") % 1000 in _CURVE_TYPES for code in types)


def _is_text(columns: list[pa.Array]) -> bool:
    try:
        for column in columns:
            column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def parquet(source: Source, path: Path, member: str | None) -> Dataset:
    import pyarrow.parquet

    with _reading(source, path):
        file = pyarrow.parquet.ParquetFile(path)
    geo = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "{}"))
    geometry = geo.get("primary_column")
    about = geo["columns"][geometry] if geometry else {}
    if about.get("encoding", "WKB") != "WKB":
        raise BadData(
            f"{source.label} stores its geometry as GeoArrow {about['encoding']}", hint="Export it with WKB geometry."
        )
    crs = about.get("crs", "OGC:CRS84") if geometry else None
    names = [name for name in file.schema_arrow.names if name not in geo.get("columns", ())]

    def batches(region: Region | None) -> Iterator[Raw]:
        count = 0
        with _reading(source, path):
            for batch in file.iter_batches(BATCH_ROWS):
                wkb = _plain(batch[geometry]) if geometry else None
                yield Raw(np.arange(len(batch)) + count + 1, [batch[name] for name in names], wkb)
                count += len(batch)

    crs = json.dumps(crs) if isinstance(crs, dict) else crs
    return Dataset([[name] for name in names], batches, geometry is not None, crs, typed=True)
