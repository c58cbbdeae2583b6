"""Field reports, earthquake models and assessments in the database."""
