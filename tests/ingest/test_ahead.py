import threading
from itertools import count, islice

import pytest

from hexhaven.ingest.ahead import ahead


def test_an_error_comes_after_the_items_before_it():
    def failing():
        yield from range(3)
        raise ValueError("fourth")

    with ahead(failing(), lambda _: 1) as items:
        assert list(islice(items, 3)) == [0, 1, 2]
        with pytest.raises(ValueError, match="fourth"):
            next(items)


def test_it_reads_only_so_far_ahead_and_stops_when_the_reader_leaves():
    made, threads = [], threading.active_count()
    with ahead((made.append(n) or n for n in count()), lambda _: 40 << 20) as items:
        assert next(items) == 0
    assert len(made) <= 4
    assert threading.active_count() == threads
