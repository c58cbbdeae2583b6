"""Accuracy floors on the two real earthquakes."""

import pytest


@pytest.mark.parametrize(
    ("study", "event", "total", "mae", "log_error"),
    [("el_salvador", "january_2001", 1_357_751, 5000, 0.38), ("nepal", "gorkha_2015", 3_440_542, 21_000, 0.45)],
)
def test_held_out_districts_and_totals_meet_their_targets(struck, data, study, event, total, mae, log_error):
    with struck(study, data / study / "study.toml") as db:
        found = db.execute("SELECT * FROM quake_evaluate(%s, %s)", [study, event])
        names = [column.name for column in found.description]
        scores = {row[0]: dict(zip(names, row, strict=True)) for row in found}
        default = scores["default"]
        assert default["mae"] <= mae
        assert default["median_log_error"] <= log_error
        assert 0.7 <= default["coverage"] <= 0.9
        for other in ("constant", "curve", "bp", "bp_random"):
            assert default["mae"] < scores[other]["mae"]
            assert default["interval_score"] < scores[other]["interval_score"]
        assert scores["no_reports"]["rank_correlation"] >= 0.6
        held_out = "SELECT avg(abs(hit - reported)) FROM quake_held_out(%s, %s) WHERE method = 'default'"
        assert db.value(held_out, study, event) == pytest.approx(default["mae"])
        reported, factor, _ = db.row("SELECT * FROM quake_evaluate_total(%s, %s, draws => 40)", study, event)
        assert reported == total
        assert factor <= 2

        db.execute("SELECT quake_train(%s, %s)", [study, event])
        hit, basis = db.row("SELECT hit, basis FROM quake_assess(%s, %s)", study, event)
        assert "rate network" in basis
        cells = f"SELECT count(*) - count(d), sum(d * area_km2) FROM {study}.cells, quake_hit_density(cell, %s) AS d"
        assert db.row(cells, event) == (0, pytest.approx(hit))
        assert db.value(f"SELECT sum(hit) FILTER (WHERE final) FROM {study}.quake_districts") == total
