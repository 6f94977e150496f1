//! Alluvia's adapter for my_warehouse.
//!
//! Add your warehouse's driver to `Cargo.toml`, and replace each call of `unwritten`.
//! `alluvia adapter test CONNECTOR` then shows which rules hold.

use alluvia_plugin_sdk::{
    Adapter, Affected, Capabilities, ConfigKey, Connection, Description, Dialect, Error, ErrorKind,
    Host, Identifier, Keys, Profile, Result, RowSink, SqlType, Syntax, TableInfo, TableName,
    TimeUnit, Transactions, dialect, export_adapter,
};

export_adapter!(Connector);

/// A connector's keys.
struct Connector {
    host: String,
    schema: String,
}

impl Adapter for Connector {
    type Connection = Session;

    fn describe() -> Description {
        let keys = vec![
            ConfigKey::new("host", "the server's name"),
            ConfigKey::secret("password", "the user's password"),
            ConfigKey::new("schema", "where tables go; `public` by default"),
        ];
        Description::new("my_warehouse", env!("CARGO_PKG_VERSION"), keys)
    }

    fn open(keys: &Keys) -> Result<Self> {
        let schema = keys.text("schema")?.unwrap_or_else(|| "public".to_owned());
        Ok(Self { host: keys.required("host")?, schema })
    }

    fn profile(&self) -> Profile {
        Profile::new(self.schema.as_str(), Syntax::default())
    }

    fn dialect(&self) -> &dyn Dialect {
        &Sql
    }

    fn connect(&self, _host: &Host) -> Result<Session> {
        // Connect, set the session to UTC, and give `Host::on_cancel` a way to stop a statement.
        Ok(Session { server: self.host.clone() })
    }
}

/// One session on the server.
struct Session {
    server: String,
}

impl Connection for Session {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new(&self.server, Transactions::Full)
    }

    fn execute(&mut self, _sql: &str) -> Result<Affected> {
        // Run the statement, and give `Affected::rows(count)`.
        unwritten("execute")
    }

    fn query(&mut self, _sql: &str, _out: &RowSink) -> Result<Option<u64>> {
        // Call `out.start(columns)`, and then `out.send_rows(rows)`.
        unwritten("query")
    }

    fn table(&mut self, _table: &TableName) -> Result<Option<TableInfo>> {
        // Read the catalog, and make each column with `Column::native`.
        unwritten("table")
    }

    fn tables(&mut self, _schema: &Identifier, _prefix: &str) -> Result<Vec<Identifier>> {
        unwritten("tables")
    }
}

/// The warehouse's SQL. What is not overridden here is written as the standard has it.
struct Sql;

impl Dialect for Sql {
    fn stored_as(&self, ty: &SqlType) -> SqlType {
        // The types that the warehouse has. The SDK stores each other type in one of these.
        dialect::nearest_type(ty, |ty| {
            use SqlType::*;
            matches!(ty, Boolean | Int16 | Int32 | Int64 | Float32 | Float64 | Text | Bytes | Date)
                || matches!(ty, Decimal { .. } | Numeric)
                || matches!(ty, Time(unit) | Timestamp(unit) | TimestampTz(unit) if *unit == TimeUnit::Micro)
        })
    }

    fn type_name(&self, ty: &SqlType) -> Result<String> {
        Ok(match ty {
            SqlType::Float64 => "double precision".to_owned(),
            SqlType::Bytes => "blob".to_owned(),
            SqlType::TimestampTz(_) => "timestamp with time zone".to_owned(),
            other => other.to_string(),
        })
    }
}

fn unwritten<T>(method: &str) -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, format!("`{method}` has yet to be written")))
}
