//! Compares a source's tables with their copies, by one query that Postgres and DuckDB both take.

use std::collections::BTreeMap;

use alluvia_test_servers::Database;

const COLUMNS: &str = "
    SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
      AND attnum > 0 AND NOT attisdropped
    ORDER BY relname, attnum";

/// The rows that one side has more often than the other, or nothing if the tables are equal.
///
/// It takes the `tables` of the source's `public`, or all if none is named, and only the columns
/// that the source has now, since a dropped one stays in the copy. `read` queries the copy.
#[track_caller]
pub(super) fn differences(
    source: &Database,
    tables: &[&str],
    schema: &str,
    read: impl FnOnce(&str) -> Vec<String>,
) -> String {
    let catalog = source.psql(COLUMNS);
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    for (table, column) in catalog.lines().filter_map(|line| line.split_once('|')) {
        if tables.is_empty() || tables.contains(&table) {
            columns.entry(table).or_default().push(column);
        }
    }
    assert!(columns.len() >= tables.len().max(1), "the source lacks a table of {tables:?}");

    let mut surplus = BTreeMap::<_, i64>::new();
    for row in source.psql(&query("public", &columns)).lines() {
        *surplus.entry(row.to_owned()).or_default() -= 1;
    }
    for row in read(&query(schema, &columns)) {
        *surplus.entry(row).or_default() += 1;
    }
    let line = |(row, count): (String, i64)| {
        format!("{} {}: {row}\n", count.abs(), if count < 0 { "missing" } else { "extra" })
    };
    surplus.into_iter().filter(|(_, count)| *count != 0).take(40).map(line).collect()
}

/// One text for each row of each table. A long value appears as its digest.
fn query(schema: &str, columns: &BTreeMap<&str, Vec<&str>>) -> String {
    let cell = |column: &&str| {
        let text = format!("CAST(\"{column}\" AS text)");
        let short = format!("CASE WHEN length({text}) > 40 THEN md5({text}) ELSE {text} END");
        format!(" || ' {column}=' || coalesce({short}, 'NULL')")
    };
    let select = |(table, columns): (&&str, &Vec<&str>)| {
        let cells: String = columns.iter().map(cell).collect();
        format!("SELECT '{table}'{cells} AS line FROM {schema}.\"{table}\"")
    };
    columns.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ")
}
