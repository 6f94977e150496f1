//! `alluvia adapter list`.

use alluvia_core::AdapterInfo;
use serde::Serialize;

use crate::console::Console;
use crate::view::table::{Cell, Layout};
use crate::view::text::{BAD, GOOD};

// We use a struct because `json!` would panic on a path that is not Unicode.
#[derive(Serialize)]
struct Listing {
    adapters: Vec<AdapterInfo>,
}

pub(super) fn execute(console: &Console) {
    let adapters = alluvia_core::list_adapters(&[]);
    if console.json {
        return console.document(&Listing { adapters });
    }
    if adapters.is_empty() {
        return console
            .note("No adapters were found. `alluvia adapter install duckdb` installs one.");
    }
    let headings = ["adapter", "drivers", "version", "protocol", "status", "path"];
    Layout::print(console, &headings, &adapters.iter().map(row).collect::<Vec<_>>());
    for adapter in &adapters {
        adapter.error.iter().for_each(|error| console.error(&adapter.name, error));
    }
}

fn row(adapter: &AdapterInfo) -> Vec<Cell> {
    vec![
        Cell::new(&adapter.name),
        Cell::new(adapter.drivers.join(", ")),
        Cell::optional(adapter.version.as_ref()),
        Cell::optional(adapter.protocol),
        if adapter.error.is_none() {
            Cell::styled(GOOD, "ok")
        } else {
            Cell::styled(BAD, "broken")
        },
        Cell::new(adapter.path.display()),
    ]
}
