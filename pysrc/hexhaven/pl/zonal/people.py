"""A study's population layer, by cell and district."""

from collections.abc import Iterator

from hexhaven.pl import db
from hexhaven.pl.studies import Study
from hexhaven.pl.zonal import mosaics, vectors
from hexhaven.pl.zonal.cells import Cells, streamed
from hexhaven.pl.zonal.sources import Classes, Geometries, Source, check_counts
from hexhaven.zonal import summaries
from hexhaven.zonal.paths import Paths
from hexhaven.zonal.shapes import Batch
from hexhaven.zonal.totals import Totals

_LAYER = 'layer "population"'


def from_shapes(query: str, cells: Cells) -> Iterator[db.Row]:
    """`query` gives `geom, people, district_id`. All its people end up in the study's cells."""
    rows = Geometries(f"SELECT ST_AsBinary(geom), people, district_id FROM ({query}) AS s", cells.longest_edge_m)

    def batches() -> Iterator[Batch]:
        for batch in rows:
            check_counts(_LAYER, batch.values, "Leave such rows out with the option where.")
            yield batch

    return streamed(cells.results(vectors.shared_out(batches(), cells, keep_totals=True), rows.classes, ["total"]))


def from_raster(study: Study, cells: Cells) -> Iterator[db.Row]:
    """Pixels are shared between the parts of cells that lie in each district."""
    source = Source(study.relation("layer_population"), ("raster",), None)
    districts = db.rows(f"SELECT district_id, ST_AsBinary(geom) AS wkb FROM {study.relation('districts')} ORDER BY id")
    classes = Classes((district["district_id"], number) for number, district in enumerate(districts))
    zones = cells.target.traced(Paths.read(district["wkb"] for district in districts))

    def parts() -> Iterator[Totals]:
        for _, window in mosaics.windows(source, cells, [1]):
            check_counts(_LAYER, window.values)
            yield from summaries.statistics(window, cells.target, {0: window.values}, zones)

    return streamed(cells.results(parts(), classes, ["total"]))
