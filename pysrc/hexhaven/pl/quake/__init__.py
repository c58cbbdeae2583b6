"""Field reports, earthquake models and assessments in the database.

SciPy and torch are imported inside the functions that have work to do, so that a call with none returns at once.
"""

import numpy as np

from hexhaven.errors import BadData
from hexhaven.model import StoredModel


def check_model(stored: StoredModel) -> None:
    """Refuse an imported model that cannot answer."""
    from hexhaven.pl.quake.choice import Scope
    from hexhaven.quake.impact.training import restored

    Scope.of(stored)
    model = restored(stored)
    density = model.density({name: np.full(3, 6.0) for name in model.features})
    if density.shape != (3,) or not np.isfinite(density).all():
        raise BadData("the model's weights give no density", hint="Export it again.")
