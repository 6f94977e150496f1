//! The manual's walkthroughs do what they show.

use alluvia_test_servers::Postgres;

use crate::harness::{Engine, Project, workspace};

/// Writes each block that begins with its file's name, and runs each command of a console block.
/// A command must print the lines that follow it, or if there are none, succeed.
fn follow(page: &str) {
    follow_in(&Project::duckdb(), "", page);
}

/// As [`follow`], with `setup` before each command.
fn follow_in(project: &Project, setup: &str, page: &str) {
    let mut commands = 0;
    let text = std::fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        let name = body.lines().next().unwrap().trim_start_matches(['#', '-', ' ']);
        if ["models/", "tests/", "seeds/", "sources.yml", "alluvia.yaml"]
            .iter()
            .any(|it| name.starts_with(it))
        {
            project.write(name, body);
        }
        for step in format!("\n{body}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let output = project.shell(&format!("{setup}\n{command}"));
            let printed = output.to_string().contains(shown.trim_end());
            assert!(printed && (output.status.success() || !shown.is_empty()), "{step}\n{output}");
            commands += 1;
        }
    }
    assert!(commands > 0, "{page} has no commands");
}

#[test]
fn every_walkthrough_works() {
    for page in
        "batches files followers incremental mirrors monitoring partitions plan-and-verify readers schema-changes snapshots testing"
            .split(' ')
    {
        follow(&format!("{page}.md"));
    }
}

#[test]
fn the_guide_to_failures_works() {
    follow("guides/when-a-run-fails.md");
}

#[test]
fn the_guide_to_mirroring_postgres_works() {
    let project = Project::empty(Engine::Postgres, Engine::DuckDb);
    let server = Postgres::start("wal_level = logical");
    let database = server.database();
    database.psql(
        "CREATE TABLE orders (id int PRIMARY KEY, status text);
         CREATE TABLE users (id int PRIMARY KEY, name text, password_hash text);
         INSERT INTO orders VALUES (1, 'new'), (2, 'new'), (3, 'new');
         INSERT INTO users VALUES (1, 'a', 'x')",
    );
    let setup = format!("export APP_DSN='{}'", database.dsn());
    follow_in(&project, &setup, "guides/mirror-postgres.md");
}

#[test]
fn the_guide_to_moving_from_dbt_works() {
    let orders = "{{ config(materialized='incremental', unique_key='id') }}
        select * from raw_orders
        {% if is_incremental() %} where updated_at > (select max(updated_at) from {{ this }}) {% endif %}";
    let revenue = "{{ config(materialized='table') }}
        select customer_id, sum(amount) as amount from {{ ref('orders') }} group by customer_id";
    let project =
        crate::dbt::project(&[("models/orders.sql", orders), ("models/revenue.sql", revenue)]);
    // The table is as dbt left it, and has missed a row that came late.
    project.source(
        "CREATE TABLE raw_orders AS FROM (VALUES (1, 7, 10, 1), (3, 8, 30, 3)) t(id, customer_id, amount, updated_at);
         CREATE TABLE orders AS FROM raw_orders;
         INSERT INTO raw_orders VALUES (2, 7, 20, 2), (4, 8, 40, 4)",
    );
    follow_in(&project, "", "guides/move-from-dbt.md");
}

#[test]
fn the_guides_to_files_backfills_marts_and_renames_work() {
    for page in ["guides/load-files", "guides/backfill", "guides/marts", "renaming-and-pruning"] {
        follow(&format!("{page}.md"));
    }
}
