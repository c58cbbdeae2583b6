"""Hexhaven 0.1.0."""

from hexhaven import migration

revision = "0.1.0"
down_revision = None


def upgrade() -> None:
    migration.install_extension()


def downgrade() -> None:
    migration.drop_extension()
