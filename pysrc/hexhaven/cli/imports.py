"""Keeping a command from importing what it does not use."""

import sys


class _NoDataFrames:
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "geopandas"):
            raise ModuleNotFoundError(name=name)


def skip_data_frames() -> None:
    """pyogrio and pyarrow import these if they are installed, which is a fifth of a city's export."""
    sys.meta_path.insert(0, _NoDataFrames())
