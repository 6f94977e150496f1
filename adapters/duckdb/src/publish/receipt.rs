//! The small file among the published copies, which says whose they are and what the newest holds. A reader may have the copy itself locked.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use alluvia_plugin_sdk::serde_json::{self, Value as Json, json};

pub(super) struct Receipt {
    pub database: String,
    /// There is none while the copy may be out of date.
    pub holds: Option<String>,
}

impl Receipt {
    /// One that a kill has cut short names no database, and holds nothing.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let json: Json = serde_json::from_slice(&std::fs::read(path).ok()?).unwrap_or_default();
        let text = |key: &str| json[key].as_str().map(str::to_owned);
        Some(Self { database: text("database").unwrap_or_default(), holds: text("holds") })
    }

    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let (mut file, json) =
            (File::create(path)?, json!({"database": self.database, "holds": self.holds}));
        file.write_all(json.to_string().as_bytes())?;
        file.sync_all()
    }
}
