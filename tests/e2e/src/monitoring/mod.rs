//! What an operator sees and is told: the log, the history, freshness, webhooks and metrics.

mod freshness;
mod history;
mod log;
mod metrics;
mod webhooks;

use crate::harness::Project;

/// Adds the model `orders`, which merges the table `source`.
fn add_orders(project: &Project, keys: &str) {
    project.source("CREATE TABLE source AS SELECT 1 AS id, 10 AS amount");
    project.model(
        "orders",
        &format!(
            "{keys}\ncursor: id\noutput: {{unique_key: id}}\nsql: SELECT id, amount FROM source"
        ),
    );
}

fn break_orders(project: &Project) {
    project.source("ALTER TABLE source RENAME COLUMN amount TO total");
}

fn mend_orders(project: &Project) {
    project.source("ALTER TABLE source RENAME COLUMN total TO amount");
}

/// Makes all that the ledger remembers a day older.
fn let_a_day_pass(project: &Project) {
    project.rows("UPDATE _alluvia.history SET started_at = started_at - INTERVAL '1 day'");
}
