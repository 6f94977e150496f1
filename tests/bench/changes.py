"""Inserts, updates and deletes that are scattered over `orders` and `lineitem`."""

from dataclasses import dataclass

from source import Database

UPDATES = {
    "orders": "o_totalprice = o_totalprice + 1",
    "lineitem": "l_quantity = l_quantity + 1",
}


@dataclass
class Mix:
    """How many rows of a table one transaction changes."""

    inserts: int
    updates: int
    deletes: int

    @property
    def rows(self) -> int:
        return self.inserts + self.updates + self.deletes


def change(
    source: Database, mixes: dict[str, Mix], transactions: int, seed: int
) -> None:
    """Commits the transactions, which change no row twice.

    An insert repeats a row of the table under a key that is higher than all others.
    """
    variables, checks, steps = "", "", ""
    for table, mix in mixes.items():
        key, *others = source.columns[table]
        wanted = mix.rows * transactions
        rows = source.count(table)
        percent = min(100, 100 * (1.1 * wanted + 100) / rows)
        variables += f"""
            {table}_top bigint := (SELECT max({key}) FROM {table});
            {table}_picked tid[] := ARRAY(
                SELECT ctid FROM {table}
                TABLESAMPLE BERNOULLI ({percent}) REPEATABLE ({seed})
                ORDER BY hashtid(ctid) LIMIT {wanted});"""
        checks += f"ASSERT cardinality({table}_picked) = {wanted}, 'too few {table}';"
        steps += f"""
            batch := {table}_picked[n * {mix.rows} + 1 : (n + 1) * {mix.rows}];
            INSERT INTO {table}
                SELECT {table}_top + n * {mix.inserts} + row_number() OVER (),
                    {", ".join(others)}
                FROM {table} WHERE ctid = ANY (batch[:{mix.inserts}]);
            UPDATE {table} SET {UPDATES[table]}
                WHERE ctid = ANY (batch[{mix.inserts + 1}:{mix.inserts + mix.updates}]);
            DELETE FROM {table}
                WHERE ctid = ANY (batch[{mix.inserts + mix.updates + 1}:]);"""
    source.psql(
        f"""DO $$ DECLARE batch tid[]; {variables} BEGIN {checks}
            FOR n IN 0..{transactions - 1} LOOP {steps} COMMIT; END LOOP;
        END $$""",
        # Otherwise the first reader would pay for tidying the pages.
        f"VACUUM (ANALYZE) {', '.join(mixes)}",
        "CHECKPOINT",
    )
