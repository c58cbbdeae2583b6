"""A study's features as a careful analyst would compute them with geopandas, exactextract and tobler."""

from typing import Any

import geopandas
import numpy as np
import pandas
import psycopg
import pyproj
import shapely
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from geopandas import GeoDataFrame
from tobler.area_weighted import area_interpolate

from hexhaven.zonal.rasters import read_tile


def read_raster(db: psycopg.Connection, table: str) -> tuple[np.ndarray, np.ndarray, int]:
    tiles = [read_tile(wkb, [1]) for (wkb,) in db.cursor(binary=True).execute(f"SELECT rast::bytea FROM {table}")]
    origins, affine = np.array([tile[2] for tile, _ in tiles]), tiles[0][0].copy()
    affine[2] = origins[:, 0].min(), origins[:, 1].max()
    offsets = np.rint((origins - affine[2]) / np.diag(affine)).astype(int)[:, ::-1]
    heights = np.full(np.max(offsets + np.array([values.shape for _, [values] in tiles]), axis=0), np.nan)
    for (top, left), (_, [values]) in zip(offsets, tiles, strict=True):
        heights[top : top + values.shape[0], left : left + values.shape[1]] = values
    [(srid,)] = db.execute(f"SELECT ST_SRID(rast) FROM {table} LIMIT 1")
    return heights, affine, srid


def raster_source(values: np.ndarray, affine: np.ndarray, srid: int, name: str) -> NumPyRasterSource:
    east, south = np.array([*values.shape[::-1], 1]) @ affine
    crs = pyproj.CRS(srid).to_wkt()
    return NumPyRasterSource(values, affine[2, 0], south, east, affine[2, 1], name=name, srs_wkt=crs)


def read(db: psycopg.Connection, study: str) -> dict[str, Any]:
    """The cleaned layers, and the grid, in memory. None of this is timed."""

    def frame(columns: str, rows: str) -> GeoDataFrame:
        cursor = db.cursor(binary=True).execute(f"SELECT ST_AsBinary(geom) AS wkb, {columns} FROM {study}.{rows}")
        table = pandas.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])
        return GeoDataFrame(table, geometry=shapely.from_wkb(table.pop("wkb")), crs=4326)

    return {
        "cells": frame("area_km2", "cells ORDER BY id"),
        "people": frame("value", "layer_population"),
        "roads": frame("class", "layer_roads WHERE class IS NOT NULL"),
        "buildings": frame("height_m", "layer_buildings"),
        "pois": frame("class, subclass", "layer_pois WHERE class IS NOT NULL"),
        "faults": frame("0 AS nothing", "layer_faults"),
        "dem": read_raster(db, f"{study}.layer_elevation"),
    }


def _in_cells(cells: GeoDataFrame, things: GeoDataFrame) -> Any:
    """The rows that lie in a cell, with its number."""
    shapes = things.geometry.to_numpy()
    if shapely.get_dimensions(shapes).any():
        shapes = shapely.centroid(shapes)
    cell, thing = shapely.STRtree(shapes).query(cells.geometry.to_numpy(), "contains")
    return pandas.DataFrame(things.drop(columns="geometry")).iloc[thing].assign(cell=cell)


def _slopes(z: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Horn's method, on a DEM in Web Mercator."""
    latitudes = np.arctan(np.sinh((affine[2, 1] + (np.arange(1, len(z) - 1) + 0.5) * affine[1, 1]) / 6378137))[:, None]
    curvature = 1 - 0.00669438 * np.sin(latitudes) ** 2
    east_m = affine[0, 0] * np.cos(latitudes) / np.sqrt(curvature)
    across, down = z[:-2] + 2 * z[1:-1] + z[2:], z[:, :-2] + 2 * z[:, 1:-1] + z[:, 2:]
    rise = np.hypot(across[:, 2:] - across[:, :-2], (down[2:] - down[:-2]) * curvature / (1 - 0.00669438))
    return np.pad(np.degrees(np.arctan(rise / (8 * east_m))), 1, constant_values=np.nan)


def features(
    cells: GeoDataFrame,
    people: GeoDataFrame,
    roads: GeoDataFrame,
    buildings: GeoDataFrame,
    pois: GeoDataFrame,
    faults: GeoDataFrame,
    dem: tuple[np.ndarray, np.ndarray, int],
) -> pandas.DataFrame:
    found, area, crs = pandas.DataFrame(index=cells.index), cells.area_km2, cells.estimate_utm_crs()
    flat = cells.to_crs(crs)
    found["population"] = area_interpolate(people.to_crs(crs), flat, extensive_variables=["value"]).value
    found["population_per_km2"] = found.population / area

    lines, outlines = roads.to_crs(crs).geometry.to_numpy(), flat.geometry.to_numpy()
    shapely.prepare(outlines)
    cell, line = shapely.STRtree(lines).query(outlines, "intersects")
    parts = lines[line]
    crossing = ~shapely.contains_properly(outlines[cell], parts)
    parts[crossing] = shapely.intersection(outlines[cell[crossing]], parts[crossing])
    found["road_km_per_km2"] = np.bincount(cell, shapely.length(parts), len(cells)) / 1000 / area

    heights = _in_cells(cells, buildings).groupby("cell").height_m
    found["buildings_per_km2"], found["building_height_m"] = heights.size() / area, heights.mean()
    placed = _in_cells(cells, pois)
    for column in "class", "subclass":
        for name, counts in placed.groupby(["cell", column]).size().unstack().items():
            found[f"poi_{name}_per_km2"] = counts / area

    values, affine, srid = dem
    grids = {"elevation": values, "slope": _slopes(values, affine)}
    rasters = [raster_source(grid, affine, srid, name) for name, grid in grids.items()]
    summary = exact_extract(rasters, cells[["geometry"]].to_crs(srid), ["mean", "stdev"], output="pandas")
    for name, unit in ("elevation", "m"), ("slope", "deg"):
        found[f"{name}_{unit}"], found[f"{name}_sd_{unit}"] = summary[f"{name}_mean"], summary[f"{name}_stdev"]

    centres = GeoDataFrame(geometry=flat.centroid)
    near = {"fault": faults} | {name: pois[pois.subclass == name] for name in ("school", "community_centre")}
    for name, things in near.items():
        limit = None if name == "fault" else 1000
        joined = geopandas.sjoin_nearest(centres, things.to_crs(crs), "left", max_distance=limit, distance_col="m")
        found[f"{name}_km"] = joined.m.groupby(level=0).min().fillna(1000) / 1000
    return found
