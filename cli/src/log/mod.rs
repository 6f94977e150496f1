//! The log: which lines it takes, and how it spells them.

mod statements;

use std::sync::OnceLock;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::view::text::visible_json;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Error,
    #[value(alias = "warning")]
    Warn,
    // `off` means that statements are not logged.
    #[default]
    #[value(alias = "off")]
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

static SETTINGS: OnceLock<(Level, Format)> = OnceLock::new();

pub(crate) fn start(level: Level, format: Format, json: bool) {
    let _ = SETTINGS.set((level, format));
    statements::start(level, json);
}

pub(crate) fn level() -> Level {
    SETTINGS.get().copied().unwrap_or_default().0
}

pub(crate) fn format() -> Format {
    SETTINGS.get().copied().unwrap_or_default().1
}

/// One entry of the log.
pub(crate) struct Line {
    time: Timestamp,
    pub level: Level,
    /// What people read. Any data in it has been escaped with [`visible`](crate::view::text::visible).
    text: String,
    /// What programs read beside it.
    fields: Map<String, Value>,
    /// Whether it tells how something ended, so that as text it goes to standard output.
    pub is_result: bool,
}

impl Line {
    pub(crate) fn new(level: Level, text: impl Into<String>) -> Self {
        Self {
            time: Timestamp::now(),
            level,
            text: text.into(),
            fields: Map::new(),
            is_result: false,
        }
    }

    /// A line of `--json`, which is an event and has no text.
    pub(crate) fn of_event(event: &impl Serialize) -> Self {
        let line = Self::new(Level::Info, "").about(event);
        let is = |key: &str, word: &str| line.fields.get(key).is_some_and(|value| value == word);
        let level = match line.fields.get("error") {
            _ if is("event", "warning") || is("event", "retrying") => Level::Warn,
            Some(Value::Object(_)) => Level::Error,
            _ => Level::Info,
        };
        Self { level, ..line }
    }

    pub(crate) fn about(mut self, event: &impl Serialize) -> Self {
        if let Ok(Value::Object(fields)) = serde_json::to_value(event) {
            self.fields = fields;
        }
        self
    }

    pub(crate) fn model(&self) -> Option<&str> {
        self.fields.get("model")?.as_str()
    }

    pub(crate) fn into_result(self) -> Self {
        Self { is_result: true, ..self }
    }

    /// The later lines of an entry have no time, so that a reader of the log can tell where the next begins.
    pub(crate) fn text(&self, with_time: bool) -> String {
        match with_time {
            true => format!("{:.3} {}\n", self.time, self.text),
            false => format!("{}\n", self.text),
        }
    }

    pub(crate) fn json(self) -> String {
        let mut fields = self.fields;
        fields.entry("event").or_insert("note".into());
        fields.entry("level").or_insert(serde_json::json!(self.level));
        if !self.text.is_empty() {
            let text = anstream::adapter::strip_str(&self.text).to_string();
            fields.entry("message").or_insert(text.into());
        }
        fields.insert("time".to_owned(), format!("{:.3}", self.time).into());
        visible_json(Value::Object(fields).to_string()) + "\n"
    }
}
