"""One column for all of an operation but its shape and precision, one for outdated figures, and studies."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # These tables are derived. The rules have a new version, so opening the store fills them again.
    for table in ("entries", "summaries", "stale"):
        op.execute(sa.table(table).delete())
    for table in ("entries", "summaries"):
        with op.batch_alter_table(table) as columns:
            for name in ("alpha", "beta", "trans_a", "trans_b"):
                columns.drop_column(name)
            columns.add_column(sa.Column("variant", sa.Text, nullable=False))
            columns.add_column(sa.Column("outdated", sa.Boolean, nullable=False))
    texts = ("gpu", "vendor", "model", "architecture", "backend")
    op.create_table(
        "studied",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("api", sa.Text, primary_key=True),
        sa.Column("study", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("apart", "software")),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        sa.Column("trials", sa.JSON, nullable=False),
    )
