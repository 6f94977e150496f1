//! Builds the binary and the plugins, and runs them in scratch projects.

mod process;
mod project;

pub(crate) use alluvia_test_servers::{Built, workspace};
pub(crate) use process::{Output, Process, after_time, keys, wait_until};
pub(crate) use project::{Engine, Project};

/// A number from the environment, by which a random test is run at another size or seed.
pub(crate) fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |number| number.parse().unwrap())
}

/// Makes four tests of a function that takes a new [`Project`]: within each warehouse, and across.
macro_rules! on_every_route {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_routes!($test: duckdb(DuckDb, DuckDb), postgres(Postgres, Postgres),
                postgres_to_duckdb(Postgres, DuckDb), duckdb_to_postgres(DuckDb, Postgres));
        }
    )+};
}

/// As `on_every_route!`, for a rule that concerns one warehouse at a time.
macro_rules! on_each_warehouse {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_routes!($test: duckdb(DuckDb, DuckDb), postgres(Postgres, Postgres));
        }
    )+};
}

macro_rules! on_routes {
    ($test:ident: $($route:ident($input:ident, $output:ident)),+) => {$(
        #[test]
        fn $route() {
            use $crate::harness::{Engine, Project};
            super::$test(&Project::between(Engine::$input, Engine::$output));
        }
    )+};
}
