"""Reading PostGIS's raster tiles as arrays."""

import struct
from collections.abc import Sequence

import numpy as np

from hexhaven.errors import BadData, InvalidArgument
from hexhaven.zonal.earth import Floats

_HEADER = struct.Struct("<BHH6diHH")
_PIXEL_TYPES = ("u1", "u1", "u1", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f2", "<f4", "<f8")
_OUT_OF_DATABASE, _HAS_NODATA, _ALL_NODATA = 0x80, 0x40, 0x20
_USUAL_NODATA = (-9999, -32767, -32768, -99999, -999999)


def read_tile(data: bytes, bands: Sequence[int]) -> tuple[Floats, list[Floats]]:
    """From a raster's WKB, the matrix that takes (column, row, 1) to x and y, and some bands with NaN for no data."""
    _, _, count, scale_x, scale_y, x, y, skew_x, skew_y, _, width, height = _HEADER.unpack_from(data)
    if missing := [band for band in bands if not 1 <= band <= count]:
        raise InvalidArgument(f"the raster has no band {missing[0]}", hint=f"Its bands are numbered 1 to {count}.")
    found, at = {}, _HEADER.size
    for band in range(1, max(bands) + 1):
        flags = data[at]
        if flags & _OUT_OF_DATABASE:
            raise BadData("the raster's pixels are in a file outside the database", hint="Load it without -R.")
        stored = np.frombuffer(data, _PIXEL_TYPES[flags & 15], 1 + width * height, at + 1)
        at += 1 + stored.nbytes
        if flags & _ALL_NODATA:
            found[band] = np.full((height, width), np.nan)
        elif band in bands:
            found[band] = _with_gaps(stored[1:], stored[0] if flags & _HAS_NODATA else None).reshape(height, width)
    return np.array([[scale_x, skew_y], [skew_x, scale_y], [x, y]]), [found[band] for band in bands]


def _with_gaps(stored: np.ndarray, nodata: np.number | None) -> Floats:
    values = stored.astype(np.float64)
    gaps = np.isinf(stored) if nodata is None else np.isinf(stored) | (stored == nodata)
    values[gaps] = np.nan
    lowest = np.fmin.reduce(values)
    if lowest < -1e30 or (nodata is None and lowest in _USUAL_NODATA):
        raise BadData(
            f"the raster holds {lowest:g}, which would be read as a negative count or height",
            detail="That usually means no data, but it is not the band's nodata value.",
            hint=f"Tag it with ST_SetBandNoDataValue(rast, {lowest:g}).",
        )
    return values


def ndvi(red: Floats, near_infrared: Floats) -> Floats:
    """Reflectance cannot be below zero, though corrected images have such pixels over water and shadow."""
    red, near_infrared = np.maximum(red, 0), np.maximum(near_infrared, 0)
    with np.errstate(invalid="ignore"):
        return (near_infrared - red) / (near_infrared + red)
