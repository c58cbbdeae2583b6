"""Shelter models in the database. Modules here import SciPy and the models only in the calls that need them."""
