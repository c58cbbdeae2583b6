"""Field reports, earthquake models and assessments in the database.

SciPy and torch are imported inside the functions that have work to do, so that a call with none returns at once.
"""
