//! An application that changes its tables at random, in transactions that overlap.

use alluvia_test_servers::Database;
use fastrand::Rng;
use postgres::Client;

use super::LARGE;

const WRITERS: usize = 3;
/// So few keys that they are often deleted, moved and taken again.
const KEYS_EACH: usize = 12;
const COLUMNS: &str = "id int NOT NULL, part text NOT NULL, v int, body text";

/// The types that an added column goes through. The last changes every value's kind.
const TYPES: [&str; 4] = ["int", "bigint", "numeric(12, 2)", "text"];

struct Table {
    name: &'static str,
    is_keyed: bool,
    /// The columns that were added since, each with its place in [`TYPES`].
    added: Vec<(String, usize)>,
}

struct Writer {
    client: Client,
    is_open: bool,
}

/// Each writer has keys of its own, so that none waits for another.
pub(super) struct Writers {
    rng: Rng,
    writers: Vec<Writer>,
    tables: Vec<Table>,
    names_taken: usize,
    /// All that was done since the last [`Self::take_record`].
    record: String,
}

impl Writers {
    /// Makes the tables, and commits some rows in each.
    pub(super) fn new(source: &Database, rng: Rng) -> Self {
        source.psql(&format!(
            "CREATE FUNCTION large(salt int) RETURNS text LANGUAGE sql AS $$ SELECT salt || {LARGE} $$;
             CREATE TABLE single ({COLUMNS}, PRIMARY KEY (id));
             CREATE TABLE composite ({COLUMNS}, PRIMARY KEY (part, id));
             CREATE TABLE keyless ({COLUMNS});
             ALTER TABLE keyless REPLICA IDENTITY FULL;
             CREATE TABLE parted ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
             CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (18);
             CREATE TABLE parted_high PARTITION OF parted DEFAULT;"
        ));
        let table = |name| Table { name, is_keyed: name != "keyless", added: Vec::new() };
        let writer = |_| {
            let mut client = source.client();
            client.batch_execute("SET lock_timeout = '300s'").unwrap();
            Writer { client, is_open: false }
        };
        let mut writers = Self {
            rng,
            writers: (0..WRITERS).map(writer).collect(),
            tables: ["single", "composite", "keyless", "parted"].map(table).into(),
            names_taken: 0,
            record: String::new(),
        };
        writers.change_rows(100);
        writers.commit_all();
        writers
    }

    /// Adds a table that has no replica identity, and so cannot be published.
    pub(super) fn add_bare_table(&mut self) {
        self.execute(0, &format!("CREATE TABLE bare ({COLUMNS})"));
        self.end(0, "COMMIT");
        self.tables.push(Table { name: "bare", is_keyed: false, added: Vec::new() });
    }

    /// Runs so many statements, and ends some transactions on the way. Others stay open.
    pub(super) fn change_rows(&mut self, statements: usize) {
        for _ in 0..statements {
            let (writer, table) = (self.rng.usize(..WRITERS), self.rng.usize(..self.tables.len()));
            self.change_row(writer, table);
            match self.rng.u8(..20) {
                0..4 => self.end(writer, "COMMIT"),
                4 => self.end(writer, "ROLLBACK"),
                _ => {}
            }
        }
    }

    /// Truncates a table or changes a column, between other writes of the same transaction.
    pub(super) fn change_table(&mut self) {
        // The statement needs the table to itself, and its lock would keep a run out.
        self.commit_all();
        let (writer, table) = (self.rng.usize(..WRITERS), self.rng.usize(..self.tables.len()));
        self.change_row(writer, table);
        let statement = self.table_statement(table);
        self.execute(writer, &statement);
        self.change_row(writer, table);
        self.end(writer, "COMMIT");
    }

    pub(super) fn commit_all(&mut self) {
        (0..WRITERS).for_each(|writer| self.end(writer, "COMMIT"));
    }

    pub(super) fn note(&mut self, line: &str) {
        self.record += &format!("{line}\n");
    }

    pub(super) fn take_record(&mut self) -> String {
        std::mem::take(&mut self.record)
    }

    fn change_row(&mut self, writer: usize, table: usize) {
        let (rng, Table { name, is_keyed, added }) = (&mut self.rng, &self.tables[table]);
        let [id, other] = [(); 2].map(|()| rng.usize(..KEYS_EACH) * WRITERS + writer);
        let (part, v) = (rng.choice(["a", "b"]).unwrap(), rng.u8(..100));
        let body =
            rng.choice(["NULL", "''", "'small'", &format!("large({v})")]).unwrap().to_owned();
        // Where rows repeat, a statement takes one of the equal ones.
        let row = match is_keyed {
            true => format!("id = {id}"),
            false => format!("ctid = (SELECT min(ctid) FROM {name} WHERE id = {id})"),
        };
        let insert = format!("INSERT INTO {name} (id, part, v, body)");
        let values = format!("({id}, '{part}', {v}, {body})");
        let statement = match rng.u8(..12) {
            0..4 if *is_keyed => format!("{insert} VALUES {values} ON CONFLICT DO NOTHING"),
            0..4 => format!("{insert} VALUES {values}, {values}"),
            4 => format!("UPDATE {name} SET v = {v} WHERE id % {WRITERS} = {writer} AND id > {id}"),
            5 => format!("UPDATE {name} SET body = {body} WHERE {row}"),
            6 | 7 => {
                let column = rng.choice(added).map_or("v", |(column, _)| column);
                format!("UPDATE {name} SET {column} = nullif({v} % 9, 0) WHERE {row}")
            }
            8 | 9 => format!(
                "UPDATE {name} SET id = {other} WHERE {row} \
                 AND NOT EXISTS (SELECT FROM {name} WHERE id = {other})"
            ),
            _ => format!("DELETE FROM {name} WHERE {row}"),
        };
        self.execute(writer, &statement);
    }

    fn table_statement(&mut self, table: usize) -> String {
        let (rng, Table { name, added, .. }) = (&mut self.rng, &mut self.tables[table]);
        self.names_taken += 1;
        let (fresh, choice) = (format!("c{}", self.names_taken), rng.u8(..6));
        if choice == 0 {
            return format!("TRUNCATE {name}");
        }
        if added.is_empty() || (choice == 1 && added.len() < 3) {
            added.push((fresh.clone(), 0));
            return format!("ALTER TABLE {name} ADD {fresh} int DEFAULT {}", rng.u8(1..100));
        }
        let at = rng.usize(..added.len());
        let (column, kind) = &mut added[at];
        match choice {
            2 | 3 if *kind + 1 < TYPES.len() => {
                *kind = rng.usize(*kind + 1..TYPES.len());
                format!("ALTER TABLE {name} ALTER {column} TYPE {}", TYPES[*kind])
            }
            4 => {
                let old = std::mem::replace(column, fresh);
                format!("ALTER TABLE {name} RENAME {old} TO {column}")
            }
            _ => format!("ALTER TABLE {name} DROP {}", added.remove(at).0),
        }
    }

    fn execute(&mut self, writer: usize, statement: &str) {
        if !std::mem::replace(&mut self.writers[writer].is_open, true) {
            self.send(writer, "BEGIN");
        }
        self.send(writer, statement);
    }

    fn end(&mut self, writer: usize, statement: &str) {
        if std::mem::take(&mut self.writers[writer].is_open) {
            self.send(writer, statement);
        }
    }

    fn send(&mut self, writer: usize, statement: &str) {
        self.note(&format!("writer {writer}: {statement}"));
        let result = self.writers[writer].client.batch_execute(statement);
        result.unwrap_or_else(|error| {
            panic!("the application's write failed: {statement}: {error:?}")
        });
    }
}
