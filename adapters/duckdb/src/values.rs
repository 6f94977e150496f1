//! Turns a long `INSERT … VALUES` into a load, since DuckDB takes far longer to parse such rows
//! than to store them.

use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::{
    Column, Dialect, Identifier, Incoming, Value, array_of, arrow_schema_of, value_at,
};

/// With fewer rows than this, parsing them is faster than setting up a load.
pub(crate) const MIN_ROWS: usize = 16;

/// Converts `rows` to the types of the `stored` columns that they fill. Returns `None` if a value
/// would need a cast, which is left to DuckDB.
pub(crate) fn as_load(
    stored: &[Column],
    names: &[Identifier],
    rows: &[Vec<Value>],
    dialect: &dyn Dialect,
) -> Option<Incoming> {
    let (mut columns, mut arrays) = (Vec::new(), Vec::new());
    for (at, name) in names.iter().enumerate() {
        let ty = &stored.iter().find(|column| column.name == *name)?.ty.sql;
        let values: Vec<_> = rows.iter().map(|row| row.get(at).cloned()).collect::<Option<_>>()?;
        let column = Column::new(name, ty.clone());
        let array = array_of(&column, values.clone()).ok()?;
        let is_kept = |(row, value)| value_at(&array, ty, row).is_ok_and(|kept| kept == value);
        values.into_iter().enumerate().all(is_kept).then_some(())?;
        columns.push(column);
        arrays.push(array);
    }
    let batch = RecordBatch::try_new(arrow_schema_of(&columns).ok()?, arrays).ok()?;
    Incoming::new(columns, std::iter::once(Ok(batch)), dialect).ok()
}
