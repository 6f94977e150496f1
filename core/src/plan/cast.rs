//! Converts values to another type, and finds values that the conversion would change.

use alluvia_abi::{
    Column, ColumnType, Condition, Expr, Identifier, Select, SqlType, TableName, TimeUnit, Value,
};

use super::sql::{
    all, cast, column, comparable, filtered, limited, named, not, select, subquery, table,
};
use crate::Error;

/// The column aliases for a value, its text, and its text after conversion. They are used unquoted in raw SQL.
const VALUE: &str = "alluvia_value";
const TEXT: &str = "alluvia_text";
const PRINTED: &str = "alluvia_printed";

#[derive(Clone, Copy)]
pub(crate) struct Conversion<'a> {
    pub from: &'a ColumnType,
    pub to: &'a ColumnType,
    pub by_name: bool,
}

impl Conversion<'_> {
    pub(crate) fn of(self, value: Expr) -> Expr {
        if self.by_name && self.from.sql.is_nested() && self.to.sql.is_nested() {
            return Expr::Convert(Box::new(value), self.from.clone(), self.to.clone());
        }
        cast(value, self.to.clone())
    }

    /// Builds a query that returns the text of one value that the conversion would change, or no row if there is none.
    /// The query fails if a value cannot be converted at all.
    pub(crate) fn lossy_value(self, rows: &TableName, name: &Identifier) -> Select {
        let text = |value| cast(value, SqlType::Text);
        let is_spelt =
            matches!(self.from.sql, SqlType::Text | SqlType::Json) && !self.to.sql.is_nested();
        let printed = is_spelt.then(|| named(text(self.of(column(name))), PRINTED));
        let shown = match &self.from.sql {
            nested if nested.is_nested() => comparable(column(name), nested),
            _ => text(column(name)),
        };
        let forms = [named(column(name), VALUE), named(shown, TEXT)];
        let rows = subquery(select(table(rows, "t"), forms.into_iter().chain(printed)), "forms");
        limited(filtered(rows, [named(column(TEXT), "lossy")], self.is_lossy()), 1)
    }

    fn is_lossy(self) -> Condition {
        use SqlType::{
            Boolean, Bytes, Date, Decimal, Float32, Float64, Json, Numeric, Other, Text, Timestamp,
            TimestampTz,
        };
        let (value, converted) = (column(VALUE), self.of(column(VALUE)));
        let differ = |a, b| not(Condition::Same(a, b));
        let differ_as =
            |ty: SqlType| differ(cast(converted.clone(), ty.clone()), cast(value.clone(), ty));
        let vanishes =
            || all([Condition::IsNull(converted.clone()), not(Condition::IsNull(value.clone()))]);
        let comes_back_changed = || {
            let back = Self { from: self.to, to: self.from, ..self }.of(converted.clone());
            match &self.from.sql {
                nested if nested.is_nested() => {
                    differ(comparable(back, nested), comparable(value.clone(), nested))
                }
                _ => differ(back, value.clone()),
            }
        };
        // Each warehouse prints numbers and times in its own way. So a text that does not come back the same is still
        // accepted if it has a plain form that all warehouses parse alike.
        let respelt = |plain: String| {
            let [printed, text] = [PRINTED, TEXT].map(|name| comparable(column(name), &Text));
            all([not(Condition::Sql(plain)), differ(printed, text)])
        };
        let either = |a, b| Condition::Any(vec![a, b]);
        // A warehouse that stores decimals as text keeps a leading zero, so that needs a test of its own.
        let is_no_plain_decimal =
            || either(respelt(plain_number(None)), not(Condition::Sql(no_leading_zero())));
        match (&self.from.sql, &self.to.sql) {
            (Float32 | Float64 | Bytes, Text) => either(differ_as(Text), comes_back_changed()),
            (_, Text) => differ_as(Text),
            (Text | Json, Decimal { precision, scale })
                if precision.saturating_sub(*scale) > 20 =>
            {
                either(differ_as(Float64), is_no_plain_decimal())
            }
            (Text | Json, ty) if ty.is_exact_number() => {
                either(differ_as(Numeric), is_no_plain_decimal())
            }
            (Text | Json, Float32) => respelt(plain_number(Some(f32::DIGITS))),
            (Text | Json, Float64) => respelt(plain_number(Some(f64::DIGITS))),
            (Text, Date | Timestamp(_) | TimestampTz(_)) => either(
                differ_as(TimestampTz(TimeUnit::Micro)),
                respelt(format!("{TEXT} LIKE '____-__-__%'")),
            ),
            (Text, Boolean) => respelt(format!("LOWER({TEXT}) IN ('true', 'false')")),
            // These types have no equality or cannot be rounded. The cast still runs, and fails on a bad value.
            (Text | Json | Other(_), _) | (_, Json | Other(_)) => vanishes(),
            // A float prints as the shortest decimal that parses back to it, so we compare that text with the value.
            (Decimal { .. } | Numeric, Float32 | Float64) => {
                differ(cast(cast(converted.clone(), Text), self.from.clone()), value.clone())
            }
            _ => comes_back_changed(),
        }
    }
}

/// Returns SQL that is true if a number's text has only a sign, digits and a point, and no leading zero. `most_digits`
/// is the number of digits that the float type is sure to preserve.
fn plain_number(most_digits: Option<u32>) -> String {
    let without = |characters: &str| {
        characters.chars().fold(TEXT.to_owned(), |text, c| format!("REPLACE({text}, '{c}', '')"))
    };
    let mut tests = vec![format!("{} NOT LIKE '_%'", without("-.0123456789")), no_leading_zero()];
    tests.extend([".%", "-.%", "%."].map(|shape| format!("{TEXT} NOT LIKE '{shape}'")));
    tests.extend(most_digits.map(|most| {
        let too_many: String = (0..=most).map(|_| '_').collect();
        format!("{} NOT LIKE '{too_many}%'", without("-."))
    }));
    tests.join(" AND ")
}

fn no_leading_zero() -> String {
    format!(
        "({TEXT} NOT LIKE '0_%' OR {TEXT} LIKE '0.%') AND ({TEXT} NOT LIKE '-0%' OR {TEXT} LIKE '-0.%')"
    )
}

/// Describes what the conversion would do to a value that [`Conversion::lossy_value`] found.
pub(crate) fn loss(from: &ColumnType, value: &Value) -> String {
    match from.sql {
        SqlType::Text => format!("the text \"{value}\" would not be kept as it is"),
        _ => format!("the value {value} would be rounded or cut"),
    }
}

/// Builds the error for an incoming column that cannot be cast to the table's type. `what` gives the cause.
pub(crate) fn cast_error(incoming: &Column, stored: &Column, what: &str) -> Error {
    let message = format!(
        "column \"{}\" is {} in the table and {} in the new data: {what}",
        stored.name, stored.ty, incoming.ty
    );
    Error::data(message)
}
