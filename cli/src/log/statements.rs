//! Logs the core's `tracing` events, which tell of each statement.

use std::fmt::Debug;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::{Format, Level, Line};
use crate::console::Console;
use crate::view::text::visible;

pub(super) fn start(level: Level, json: bool) {
    let level = match level {
        Level::Error | Level::Warn | Level::Info => return,
        Level::Debug => LevelFilter::DEBUG,
        Level::Trace => LevelFilter::TRACE,
    };
    // The events of other crates have not passed through the core's masking of secrets.
    let ours = Targets::new().with_target("alluvia", level);
    let subscriber = tracing_subscriber::registry().with(Printer { json }).with(ours);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Printer {
    json: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Printer {
    fn on_new_span(&self, values: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        values.record(&mut fields);
        // A span such as `model{name=orders}` gives its events the key `model`.
        if let Some(name) = fields.0.remove("name") {
            fields.0.insert(values.metadata().name().to_owned(), name);
        }
        context.span(id).inspect(|span| span.extensions_mut().insert(fields));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (mut fields, level) = (Fields::default(), event.metadata().level());
        fields.0.insert("event".to_owned(), "log".into());
        fields.0.insert("level".to_owned(), level.as_str().to_lowercase().into());
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            fields
                .0
                .extend(span.extensions().get::<Fields>().into_iter().flat_map(|it| it.0.clone()));
        }
        event.record(&mut fields);
        let console = Console::new(self.json, ".".into());
        console.log(match self.json || super::format() == Format::Json {
            true => Line::new(Level::Debug, "").about(&fields.0),
            false => Line::new(Level::Debug, visible(&format!("{level} {}", line(fields.0)))),
        });
    }
}

/// Gives `model: connector: message (time): sql`, with any other fields after the time.
fn line(mut fields: Map<String, Value>) -> String {
    let mut take = |key| fields.shift_remove(key);
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let head = ["model", "connector", "message"].into_iter().filter_map(&mut take).map(text);
    let mut line = head.collect::<Vec<_>>().join(": ");
    let [failed, seconds, sql, ..] = ["failed", "seconds", "sql", "event", "level"].map(take);
    line.extend(failed.map(|_| " failed"));
    line.extend(seconds.and_then(|it| it.as_f64()).map(|seconds| format!(" ({seconds:.3}s)")));
    line.extend(fields.into_iter().map(|(key, value)| format!(" {key}={}", text(value))));
    line.extend(sql.map(|sql| format!(": {}", text(sql))));
    line
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}
