//! Remembers which tables have more than plain columns.
//!
//! To tell that of one table, DuckDB lists its whole catalog, so asking for each model of a large
//! project would take quadratic time. No other process can write an open file, so one answer for
//! all its tables stays true until some SQL of the user's has run.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use alluvia_plugin_sdk::Result;

use crate::catalog::{self, GENERATED, QualifiedName};
use crate::database::locked;
use crate::dialect::quoted;
use crate::driver::Connection;
use crate::replace::NOT_PLAIN;

/// How often a question is asked about single tables before it is asked about all at once.
const MISSES_BEFORE_LISTING: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Attributes {
    /// A column that has a default or is generated.
    Defaults,
    /// Such a column, or a constraint, an index, a trigger or a comment.
    Any,
}

enum Answer {
    /// The answer is not known, and has been asked for this many times.
    Missed(usize),
    /// The schemas and names of the tables and views that have such attributes, in lower case.
    Known(HashSet<Vec<String>>),
}

/// The answers for one database.
#[derive(Default)]
pub(crate) struct CatalogCache(Mutex<HashMap<Attributes, Answer>>);

impl CatalogCache {
    /// Returns false only if the table surely has none of these attributes.
    pub(crate) fn may_have(&self, attributes: Attributes, table: &QualifiedName<'_>) -> bool {
        match locked(&self.0).entry(attributes).or_insert(Answer::Missed(0)) {
            Answer::Known(tables) => tables.contains(&folded([table.schema, table.name])),
            Answer::Missed(times) => {
                *times += 1;
                true
            }
        }
    }

    /// Finds the answers that are often missed. The connection must not be in a transaction, where
    /// it would see an older catalog.
    pub(crate) fn refresh(&self, connection: &Connection, catalog: &str) -> Result<()> {
        for (attributes, answer) in locked(&self.0).iter_mut() {
            if matches!(answer, Answer::Missed(times) if *times >= MISSES_BEFORE_LISTING) {
                let tables = connection.texts(&attributes.query(catalog))?;
                *answer = Answer::Known(tables.into_iter().map(folded).collect());
            }
        }
        Ok(())
    }

    pub(crate) fn clear(&self) {
        locked(&self.0).clear();
    }
}

fn folded(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().to_ascii_lowercase()).collect()
}

impl Attributes {
    fn query(self, catalog: &str) -> String {
        let list = |list: &str, name: &str, filter: &str| {
            format!(
                "SELECT schema_name, {name} FROM duckdb_{list}() WHERE database_name = {} AND ({filter})",
                quoted(catalog)
            )
        };
        let defined = |words: &[&str]| {
            let tests = words.iter().map(|word| format!("contains(sql, {})", quoted(word)));
            tests.collect::<Vec<_>>().join(" OR ")
        };
        if self == Self::Defaults {
            return list("tables", "table_name", &defined(&["DEFAULT", GENERATED]));
        }
        let set_on_table = format!("comment <> '' OR index_count > 0 OR {}", defined(&NOT_PLAIN));
        let mut lists = vec![
            list("tables", "table_name", &set_on_table),
            list("views", "view_name", "comment <> ''"),
            list("columns", "table_name", "comment <> ''"),
        ];
        lists.extend(catalog::has_triggers().then(|| list("triggers", "table_name", "true")));
        lists.join(" UNION ALL ")
    }
}
