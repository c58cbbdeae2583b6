"""Writes the packaged table of PAGER's fatality curves: python scripts/convert_pager_curves.py pager_fatality_model.csv

The input is the USGS's fatality.xml (github.com/usgs/pager, public domain) as CSV, a column for each attribute.
"""

import csv
import sys
from pathlib import Path

from hexhaven.quake.shaking.pager import TABLE

HEADER = """\
# The empirical fatality model of PAGER, U.S. Geological Survey (Jaiswal and Wald 2010). Public domain.
# Written by scripts/convert_pager_curves.py.
country,theta,beta,ln_sd
"""


def converted(source: Path) -> str:
    rows = csv.DictReader(source.read_text().splitlines())
    # To PAGER, UK is "unknown", which a user who means GB must not get.
    lines = (
        f"{row['ccode']},{row['theta']},{row['beta']},{row['gnormvalue']}\n" for row in rows if row["ccode"] != "UK"
    )
    return HEADER + "".join(sorted(lines))


if __name__ == "__main__":
    TABLE.write_text(converted(Path(sys.argv[1])))
