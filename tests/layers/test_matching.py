import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexhaven.matching import District, match

DISTRICTS = [
    District("0101", "Ahuachapán"),
    District("1-12", "中正區", ["臺北市 中正區"]),
    District("11-2", "中正區", ["基隆市 中正區"]),
    District("7", "Total"),
    District("8", "Kadıköy"),
]


@pytest.mark.parametrize(
    ("key", "district"),
    [
        ("101", "0101"),
        ("101.0", "0101"),
        ("０１０１", "0101"),
        (" AHUACHAPAN ", "0101"),
        ("台北市中正區", "1-12"),
        ("11-2", "11-2"),
        ("total", "7"),
        ("KADIKÖY", "8"),
        ('="0101"', "0101"),
    ],
)
def test_code_or_name_matches_however_it_is_written(key, district):
    assert match([key], DISTRICTS)[0].district_id == district


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("中正區", "ambiguous"),
        ("臺中市中正區", "no district"),
        ("112", "no district"),
        ("總 計", "total row"),
        ("합계", "total row"),
        (None, "names no district"),
    ],
)
def test_nothing_is_guessed(key, reason):
    [found] = match([key], DISTRICTS)
    assert found.district_id is None
    assert reason in found.reason


@given(st.dictionaries(st.text(min_size=1), st.text(), max_size=6))
def test_a_districts_own_id_never_gives_another_district(names):
    found = match(names, [District(*district) for district in names.items()], once=True)
    assert all(m.district_id in (key, None) for key, m in zip(names, found, strict=True))
