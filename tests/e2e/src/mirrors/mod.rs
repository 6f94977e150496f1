//! Mirrors: after each successful run, a table equals the source's, by scan and by log.

/// Makes two tests of a function that takes a [`rig::SyncKind`].
macro_rules! on_each_sync {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::mirrors::rig::SyncKind;

            #[test]
            fn scan() {
                super::$test(SyncKind::Scan);
            }

            #[test]
            fn log() {
                super::$test(SyncKind::Log);
            }
        }
    )+};
}

/// Makes two tests of a function that takes the destination's [`crate::harness::Engine`].
macro_rules! on_each_destination {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::harness::Engine;

            #[test]
            fn duckdb() {
                super::$test(Engine::DuckDb);
            }

            #[test]
            fn postgres() {
                super::$test(Engine::Postgres);
            }
        }
    )+};
}

mod backlog;
mod commands;
mod comparison;
mod copy;
mod crashes;
mod doubts;
mod failures;
mod log_rows;
mod options;
mod pgbench;
mod publications;
mod random;
mod readers;
mod reports;
mod retention;
mod rig;
mod rights;
mod scans;
mod schema_changes;
mod slots;
#[cfg(target_os = "linux")]
mod soak;
mod standbys;
mod tables;
mod writers;

/// Two keyed tables, for the tests whose rule is not about a table's shape.
const SHOP: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, amount int);
    CREATE TABLE users (id int PRIMARY KEY, name text);
    INSERT INTO orders VALUES (1, 10), (2, 20), (3, 30);
    INSERT INTO users VALUES (1, 'Ann'), (2, 'Bob');";

/// An insert, an update and a delete in [`SHOP`]'s orders, and an update of its users.
const TRADE: &str = "
    INSERT INTO orders VALUES (4, 40);
    UPDATE orders SET amount = 11 WHERE id = 1;
    DELETE FROM orders WHERE id = 2;
    UPDATE users SET name = 'Bo' WHERE id = 2;";

/// A text that does not compress, and is large enough for Postgres to store it out of line.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)";
