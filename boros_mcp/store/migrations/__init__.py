"""The journal's migrations, in order. To change what it stores, add a file and list it last.

A migration works on plain SQL and JSON and imports no record class, because those move on. It
runs inside a transaction, so it must not commit or call `executescript`. One that has been
released is never edited.
"""

from boros_mcp.store.migrations import (
    v1_create,
    v2_rename_tables,
    v3_exact_figures,
    v4_one_action_table,
    v5_events,
    v6_rules,
)

MIGRATIONS = (
    v1_create.migrate,
    v2_rename_tables.migrate,
    v3_exact_figures.migrate,
    v4_one_action_table.migrate,
    v5_events.migrate,
    v6_rules.migrate,
)
