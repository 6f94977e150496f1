//! Creates the index on a model's key, and those of its `layout`.

use alluvia_plugin_sdk::dialect::{LayoutOptions, names};
use alluvia_plugin_sdk::serde_json::Value as Json;
use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Identifier, Layout, Result, TableName};
use alluvia_postgres_client::Client;

use crate::catalog::{exists, relation_oid, rows};
use crate::dialect::{PostgresSql, quote};
use crate::lock::hash;
use crate::session::attempt;
use crate::syntax::{LONGEST_NAME, check_name};

/// The comment on our own indexes. Each full build makes those anew, and must keep all others.
pub(crate) const MARK: &str = "Made by Alluvia";

/// The SQLSTATEs for no privilege, a type with no order, a value too large, too many columns, or not a table.
const CANNOT_INDEX: [&str; 5] = ["42501", "42704", "54000", "54011", "42809"];

#[derive(PartialEq)]
pub(crate) struct Index {
    columns: Vec<String>,
    unique: bool,
    method: String,
}

/// An index that a table has.
pub(crate) struct Existing {
    pub(crate) name: TableName,
    pub(crate) ours: bool,
    pub(crate) index: Index,
}

impl Index {
    pub(crate) fn on_key(columns: &[Identifier]) -> Self {
        let columns = columns.iter().map(Identifier::to_string).collect();
        Self { columns, unique: false, method: "btree".to_owned() }
    }

    pub(crate) fn of_layout(layout: &Layout) -> Result<Vec<Self>> {
        LayoutOptions::new(layout, "Postgres", &["indexes"])?;
        let entries = layout.get("indexes").map_or(&[][..], one_or_many);
        let parse = |entry| {
            let index = Self::parse(entry)
                .ok_or_else(|| bad_layout(&format!("{entry} does not describe an index")))?;
            index.columns.iter().try_for_each(|column| check_name(column))?;
            Ok(index)
        };
        entries.iter().map(parse).collect()
    }

    fn parse(entry: &Json) -> Option<Self> {
        let names = |list: &Json| -> Option<Vec<String>> {
            one_or_many(list).iter().map(|name| Some(name.as_str()?.to_owned())).collect()
        };
        let mut index = Self::on_key(&[]);
        match entry {
            Json::Object(options) => {
                for (key, value) in options {
                    match key.as_str() {
                        "columns" => index.columns = names(value)?,
                        "unique" => index.unique = value.as_bool()?,
                        "type" => index.method = value.as_str()?.to_lowercase(),
                        _ => return None,
                    }
                }
            }
            _ => index.columns = names(entry)?,
        }
        (!index.columns.is_empty()).then_some(index)
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.unique
    }

    /// Whether this does all that `other` would.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let enforced = !other.unique || (self.unique && self.columns.len() == other.columns.len());
        enforced && self.method == other.method && self.columns.starts_with(&other.columns)
    }

    pub(crate) fn definition(&self, table: &TableName, name: Option<&TableName>) -> String {
        let columns: Vec<_> = self.columns.iter().map(|name| PostgresSql::name(name)).collect();
        format!(
            "CREATE {}INDEX {}ON {} USING {} ({})",
            if self.unique { "UNIQUE " } else { "" },
            name.map(|name| PostgresSql.identifier(&name.name) + " ").unwrap_or_default(),
            PostgresSql.table(table),
            PostgresSql::name(&self.method),
            columns.join(", ")
        )
    }

    /// A name that nothing has. Its hash keeps apart those that are alike once cut to length.
    pub(crate) fn free_name(&self, client: &mut Client, table: &TableName) -> Result<TableName> {
        let mut seed = self.definition(table, None);
        let stem = format!("{}_{}", table.name, self.columns.join("_"));
        let stem = &stem[..stem.floor_char_boundary(LONGEST_NAME - 9)];
        loop {
            let name = format!("{stem}_{:08x}", hash(&seed) & 0xffff_ffff);
            let name = TableName { schema: table.schema.clone(), name: name.into() };
            if !exists(client, &relation_oid(&name)?)? {
                return Ok(name);
            }
            seed.push('+');
        }
    }

    fn creation(&self, client: &mut Client, table: &TableName) -> Result<String> {
        let name = self.free_name(client, table)?;
        let definition = self.definition(table, Some(&name));
        Ok(format!(
            "{definition}; COMMENT ON INDEX {} IS {}",
            PostgresSql.table(&name),
            quote(MARK)
        ))
    }
}

fn one_or_many(value: &Json) -> &[Json] {
    match value {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn bad_layout(message: &str) -> Error {
    Error::new(ErrorKind::Config, message).with_hint(
        "write `layout: {indexes: [day, [shop, day], {columns: [id], unique: true, type: btree}]}`",
    )
}

/// The table's valid indexes that hold every row.
pub(crate) fn of_table(client: &mut Client, table: &TableName) -> Result<Vec<Existing>> {
    let sql = format!(
        "SELECT relname, obj_description(indexrelid, 'pg_class'), indisunique, amname, attname
         FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam
         CROSS JOIN unnest(indkey) WITH ORDINALITY AS key (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
         WHERE indrelid = {} AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
         ORDER BY indexrelid, place",
        relation_oid(table)?
    );
    let rows = rows::<5>(client, &sql)?;
    let existing = |parts: &[[String; 5]]| {
        let [name, comment, unique, method, _] = &parts[0];
        let columns = parts.iter().map(|[.., column]| column.clone()).collect();
        Existing {
            name: TableName { schema: table.schema.clone(), name: name.as_str().into() },
            ours: comment == MARK,
            index: Index { columns, unique: unique == "t", method: method.clone() },
        }
    };
    Ok(rows.chunk_by(|a, b| a[0] == b[0]).map(existing).collect())
}

/// Makes an index, unless the table has one that covers it.
pub(crate) fn ensure(client: &mut Client, table: &TableName, wanted: &Index) -> Result<()> {
    make(client, table, wanted, &|index| index.covers(wanted), &[])
}

/// As [`ensure`], for lookups by the whole key: its order does not matter, and it is only a hint.
pub(crate) fn ensure_key(client: &mut Client, table: &TableName, key: &[Identifier]) -> Result<()> {
    let wanted = Index::on_key(key);
    let serves = |index: &Index| {
        let leading = index.columns.get(..key.len()).unwrap_or_default();
        index.method == wanted.method && wanted.columns.iter().all(|name| leading.contains(name))
    };
    make(client, table, &wanted, &serves, &CANNOT_INDEX)?;
    // Until it has the key's statistics, the planner scans the whole table in every merge.
    let sql = format!("ANALYZE {} ({})", PostgresSql.table(table), names(&PostgresSql, key));
    attempt(client, &sql, &CANNOT_INDEX).map(drop)
}

fn make(
    client: &mut Client,
    table: &TableName,
    wanted: &Index,
    serves: &dyn Fn(&Index) -> bool,
    tolerated: &[&str],
) -> Result<()> {
    let present = |client: &mut Client| {
        Ok::<_, Error>(of_table(client, table)?.iter().any(|existing| serves(&existing.index)))
    };
    if present(client)? {
        return Ok(());
    }
    client.atomically(|client| {
        // Several processes may want the same index at once.
        let turn = hash(&format!("index {}", PostgresSql.table(table)));
        client.execute(&format!("SELECT pg_advisory_xact_lock({turn})"))?;
        if !present(client)? {
            let sql = wanted.creation(client, table)?;
            if let Some(error) = attempt(client, &sql, tolerated)? {
                client.host().warn(format!("the key of {table} is left without an index: {error}"));
            }
        }
        Ok(())
    })
}
