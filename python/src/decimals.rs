//! Gives numbers of no declared precision, such as sums, a decimal type that holds each of their values exactly.
//!
//! Between connectors they travel as text, since a stream's type is fixed before its values are seen. A query's result is
//! all in memory.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Decimal128Array, RecordBatch};
use arrow_schema::{DECIMAL128_MAX_PRECISION as DIGITS, Field, Schema};

/// Converts each such column, unless one of its values is NaN, infinite or too long.
pub(crate) fn from_text(mut batches: Vec<RecordBatch>) -> Vec<RecordBatch> {
    let fields = batches.first().map(|batch| batch.schema().fields().clone()).unwrap_or_default();
    for (at, field) in fields.iter().enumerate() {
        if field.extension_type_name() == Some("alluvia.numeric") {
            batches = with_decimals_at(at, &batches).unwrap_or(batches);
        }
    }
    batches
}

fn with_decimals_at(at: usize, batches: &[RecordBatch]) -> Option<Vec<RecordBatch>> {
    let columns = batches.iter().map(|batch| batch.column(at).as_string_opt::<i32>());
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    let texts = columns.iter().flat_map(|column| column.iter().flatten());
    let scale = texts.map(|text| parts(text).1.len()).max().unwrap_or(0);
    if scale > DIGITS.into() {
        return None;
    }
    let converted = batches.iter().zip(columns).map(|(batch, column)| {
        let values =
            column.iter().map(|text| text.map_or(Some(None), |it| scaled(it, scale).map(Some)));
        let decimals = values.collect::<Option<Decimal128Array>>()?;
        let decimals = decimals.with_precision_and_scale(DIGITS, scale.try_into().ok()?).ok()?;
        with_column(batch, at, Arc::new(decimals))
    });
    converted.collect()
}

/// What stands before the point, and after it.
fn parts(text: &str) -> (&str, &str) {
    text.split_once('.').unwrap_or((text, ""))
}

/// The number, times ten to the power of `scale`.
fn scaled(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = parts(text);
    let value: i128 = format!("{whole}{fraction:0<scale$}").parse().ok()?;
    (value.unsigned_abs() < 10_u128.pow(DIGITS.into())).then_some(value)
}

fn with_column(batch: &RecordBatch, at: usize, column: ArrayRef) -> Option<RecordBatch> {
    let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
    fields[at] = Arc::new(Field::new(fields[at].name(), column.data_type().clone(), true));
    columns[at] = column;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).ok()
}
