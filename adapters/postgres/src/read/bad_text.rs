//! Says which row has a text that is not UTF-8, as can happen in a database whose encoding is `SQL_ASCII`.

use std::fmt;

use alluvia_plugin_sdk::{Error, Result, Value};
use alluvia_postgres_client::{Client, Field};

use crate::catalog::rows;
use crate::dialect::PostgresSql;

/// The most characters of a key's value that are shown, which a UUID has, and of any other value.
const LONGEST_KEY: usize = 36;
const LONGEST_OTHER: usize = 16;
const MOST_OTHERS: usize = 3;
/// Parts of the names of columns whose values are never shown.
const SECRET: &str =
    "pass pwd secret token credential auth hash salt api private session pin ssn card cvv";

#[derive(Clone, Copy, Debug)]
pub(super) struct BadText {
    /// Its place in the batch.
    pub(super) row: usize,
    pub(super) byte: u8,
}

impl fmt::Display for BadText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the byte {:#04x} is not UTF-8", self.byte)
    }
}

impl std::error::Error for BadText {}

impl BadText {
    /// The first bad byte of these texts.
    pub(super) fn find(offsets: &[i32], data: &[u8]) -> Option<Self> {
        offsets.windows(2).enumerate().find_map(|(row, ends)| {
            let text = data.get(ends[0] as usize..ends[1] as usize)?;
            Some(Self { row, byte: *text.get(str::from_utf8(text).err()?.valid_up_to())? })
        })
    }
}

/// A row that has a bad text. It is described once its query has ended, since that takes another.
pub(super) struct BadRow {
    pub(super) column: usize,
    pub(super) text: BadText,
    /// A value is `None` if its column could not be read.
    pub(super) values: Vec<Option<Value>>,
}

impl BadRow {
    pub(super) fn error(&self, fields: &[Field], key: &[usize]) -> Error {
        let shown = |at: usize, longest: usize| {
            let (name, value) = (&fields[at].name, self.values[at].as_ref()?);
            let (lower, text) = (name.to_lowercase(), value.to_string());
            let tells = !value.is_null() && !text.is_empty() && text.chars().count() <= longest;
            let is_secret = SECRET.split(' ').any(|word| lower.contains(word));
            (tells && !is_secret).then(|| format!("{name} = {}", text.escape_debug()))
        };
        let by_key: Option<Vec<_>> = key.iter().map(|at| shown(*at, LONGEST_KEY)).collect();
        let others = (0..fields.len()).filter_map(|at| shown(at, LONGEST_OTHER)).take(MOST_OTHERS);
        let row = by_key.filter(|key| !key.is_empty()).unwrap_or_else(|| others.collect());
        let row = match row.is_empty() {
            true => String::new(),
            false => format!(", in the row where {}", row.join(" and ")),
        };
        let name = &fields[self.column].name;
        Error::data(name, format!("{}{row}", self.text)).with_hint(format!(
            "mend the value in the source; or, if the column's text is Latin-1, select \
             `convert_from(convert(convert_to({}::text, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'UTF8')` \
             in its place",
            PostgresSql::name(name)
        ))
    }

    /// The places in the result of the primary key of the bad column's table, or else of another
    /// table that it reads. None if the result holds no key whole.
    pub(super) fn key(&self, client: &mut Client, fields: &[Field]) -> Result<Vec<usize>> {
        let tables: Vec<_> = fields.iter().map(|field| field.origin.0.to_string()).collect();
        let sql = format!(
            "SELECT indrelid, indkey FROM pg_index WHERE indisprimary AND indrelid IN ({})
             ORDER BY indrelid <> {}, indrelid",
            tables.join(", "),
            fields[self.column].origin.0
        );
        let places = |[table, numbers]: [String; 2]| {
            let place = |number: &str| {
                let origin = (table.parse().ok()?, number.parse().ok()?);
                fields.iter().position(|field| field.origin == origin)
            };
            numbers.split(' ').map(place).collect()
        };
        Ok(rows(client, &sql)?.into_iter().find_map(places).unwrap_or_default())
    }
}
