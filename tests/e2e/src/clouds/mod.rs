//! What holds on the stand-in of each cloud warehouse: how many requests a run makes, and that rivals and kills do no harm.

use std::mem::ManuallyDrop;
use std::time::Duration;

use alluvia_test_servers::{BigQuery, Databricks, Fabric, LoggedRequest, Redshift, Snowflake};
use serde_json::Value;

use crate::faults::bigquery::with_job_search;
use crate::harness::{Output, Project};

/// Makes a test for each warehouse of a function that takes a [`Cloud`].
macro_rules! on_each_cloud {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_each_cloud!($test: bigquery, snowflake, databricks, redshift, fabric);
        }
    )+};
    ($test:ident: $($driver:ident),+) => {$(
        #[test]
        fn $driver() {
            super::$test(&$crate::clouds::Cloud::start(stringify!($driver)));
        }
    )+};
}

mod budget;
mod exports;
mod idle;
mod lengths;
mod rivals;
mod templates;

/// A project whose default connector is a stand-in that no other test uses.
struct Cloud {
    driver: &'static str,
    project: Project,
    requests: Box<dyn Fn() -> Vec<LoggedRequest> + Sync>,
}

impl Cloud {
    fn start(driver: &'static str) -> Self {
        fn serve<S: Sync + 'static>(
            server: S,
            keys: impl Fn(&S) -> Value,
            requests: fn(&S) -> Vec<LoggedRequest>,
        ) -> (Value, Box<dyn Fn() -> Vec<LoggedRequest> + Sync>) {
            (keys(&server), Box::new(move || requests(&server)))
        }
        let (keys, requests) = match driver {
            "bigquery" => {
                let server = BigQuery::start();
                let front = with_job_search(server.rest_port(), Duration::from_secs(5));
                let mut keys = Value::from(server.keys());
                keys["endpoint"] = front.url().into();
                serve((server, front), |_| keys.clone(), |(server, _)| server.requests())
            }
            "snowflake" => serve(Snowflake::start(), Snowflake::keys, Snowflake::requests),
            "databricks" => serve(Databricks::start(), Databricks::catalog, Databricks::requests),
            // The database goes with its server.
            "redshift" => serve(
                Redshift::start(),
                |it| ManuallyDrop::new(it.cluster()).keys(),
                Redshift::requests,
            ),
            _ => serve(Fabric::start(), Fabric::keys, Fabric::requests),
        };
        Self { driver, project: Project::writing_to(driver, keys), requests }
    }

    /// Runs statements on the stand-in.
    fn execute(&self, sql: &str) {
        Output::of(self.project.command("query").arg(sql)).ok();
    }

    /// Makes a source table on the stand-in. A model goes first, since it makes the default schema on any warehouse.
    fn create(&self, table: &str, query: &str) {
        self.model("first", "sql: SELECT 1 AS id");
        self.project.run();
        std::fs::remove_file(self.project.path("models/first.yaml")).unwrap();
        self.execute(&format!("CREATE TABLE {table} AS {query}"));
    }

    /// Writes a model that reads from the stand-in too.
    fn model(&self, name: &str, yaml: &str) {
        self.project
            .write(&format!("models/{name}.yaml"), &format!("connector: {}\n{yaml}", self.driver));
    }
}
