import subprocess

from tests.fixtures.server import Database

OVERRIDE = "INSERT INTO hexhaven.classes (study, role, value, class) VALUES ('s', 'pois', 'Fuel', 'commerce')"


def add_pois(town):
    values = ("School", "fuel", "park", "shelter", "assembly_point")
    town.table("places", "class text, geom geometry", *((value, "POINT(121.52 25.02)") for value in values))
    town.add("pois", "places")


def test_osm_values_have_default_classes_and_shelters_have_none(town):
    add_pois(town)
    assert town.db.rows("SELECT lower(value), class, subclass FROM s.layer_pois ORDER BY 1") == [
        ("assembly_point", None, None),
        ("fuel", "hazardous", None),
        ("park", "park", None),
        ("school", "evacuation", "school"),
        ("shelter", None, None),
    ]


def test_unknown_road_value_is_a_branch_road_and_is_listed(town):
    values = ("motorway", "footway", "国道")
    town.table(
        "ways",
        "highway text, geom geometry",
        *((v, f"LINESTRING(121.5 25, 121.5{n} 25.1)") for n, v in enumerate(values)),
    )
    town.add("roads", "ways")
    assert set(town.db.rows("SELECT value, class, walkable FROM s.layer_roads")) == {
        ("motorway", "expressway", False),
        ("footway", None, True),
        ("国道", "branch", True),
    }
    assert town.issues("roads")[0][2].endswith("国道 (1)")


def test_override_is_followed_and_survives_a_dump(own_town, new_database):
    add_pois(own_town)
    own_town.db.execute(OVERRIDE)
    assert own_town.refresh()
    dump = subprocess.run(["pg_dump", own_town.db.url], capture_output=True, check=True).stdout
    assert b"motorway" not in dump
    url = new_database("template0")
    subprocess.run(["psql", "-qv", "ON_ERROR_STOP=1", url], input=dump, capture_output=True, check=True)
    with Database.open(url) as restored:
        assert restored.value("SELECT class FROM s.layer_pois WHERE value = 'fuel'") == "commerce"
        everything = "SELECT * FROM hexhaven.classes ORDER BY study, role, value"
        assert restored.rows(everything) == own_town.db.rows(everything)


def test_analyst_cannot_change_the_defaults_or_anothers_study(town):
    with town.db.as_role(town.db.new_role()):
        assert town.db.error(OVERRIDE).sqlstate == "42501"
        assert town.db.execute("DELETE FROM hexhaven.classes").rowcount == 0
