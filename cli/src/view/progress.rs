//! Shows a run's progress, with live status lines on a terminal and plain log lines elsewhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use alluvia_core::{Error, Event, ModelReport, Outcome};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use super::report::{batches, kind_name, model_line};
use super::text::{WARY, counted, elapsed, first_line, number, paint, visible};
use crate::console::Console;

/// How often a model's row count is logged when there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Progress<'a> {
    console: &'a Console,
    /// The live status lines. They are hidden if standard error is not a terminal.
    bars: MultiProgress,
    running: HashMap<String, Running>,
    name_width: usize,
}

struct Running {
    bar: ProgressBar,
    doing: String,
    rows: u64,
    /// How many of its partitions or batches are done, in words.
    units: Option<String>,
    /// When the model was planned. Rates are measured from then, so that waiting for a lock does not count.
    planned: Instant,
    logged: Instant,
}

impl Running {
    fn describe(&self) -> String {
        let mut text = self.doing.clone();
        if let Some(units) = &self.units {
            text += &format!(", {units}");
        }
        if self.rows > 0 {
            let rate = self.rows as f64 / self.planned.elapsed().as_secs_f64().max(0.001);
            text += &format!(", {} ({} rows/s)", counted(self.rows, "row"), number(rate as u64));
        }
        text
    }
}

/// Shows only the waits and warnings, for a command that prints its results at the end. `--json` shows every event.
pub(crate) fn aside(console: &Console, event: &Event) {
    match event {
        _ if console.json => console.event(event),
        Event::Waiting { .. } | Event::Warning { .. } | Event::Message { .. } => {
            Progress::new(console).show(event)
        }
        _ => {}
    }
}

impl<'a> Progress<'a> {
    pub(crate) fn new(console: &'a Console) -> Self {
        let bars = MultiProgress::new();
        // Live lines would overwrite the log.
        if tracing::enabled!(tracing::Level::DEBUG) {
            bars.set_draw_target(ProgressDrawTarget::hidden());
        }
        Self { console, bars, running: HashMap::new(), name_width: 0 }
    }

    pub(crate) fn show(&mut self, event: &Event) {
        match event {
            Event::RunStarted { models, .. } => {
                self.name_width = models.iter().map(|name| name.width()).max().unwrap_or(0);
            }
            Event::ModelStarted { model, .. } => self.start(model),
            Event::Waiting { model, message, .. } => self.say(model.as_deref(), message),
            Event::ModelPlanned { model, kind, reason, .. } => {
                self.update(model, |running| {
                    (running.doing, running.planned) = (kind_name(*kind), Instant::now());
                });
                self.log(model, &format!("{} ({reason})", kind_name(*kind)));
            }
            Event::Progress { model, rows, .. } => self.update(model, |model| model.rows = *rows),
            Event::PartitionFinished { model, values, done, total, error, .. } => {
                self.update(model, |running| {
                    running.units =
                        Some(format!("{done} of {}", counted(*total as u64, "partition")))
                });
                let partition = format!("partition {done} of {total} ({values})");
                match error {
                    None => self.log(model, &partition),
                    // One line is enough, since the model's own error later shows the first failure in full.
                    Some(error) => self.say(
                        Some(model),
                        &format!("{partition} failed: {}", first_line(error.message())),
                    ),
                }
            }
            Event::BatchesFinished { model, bounds, done, total, error, .. } => {
                let units = format!("{done} of {}", batches(*total));
                match error {
                    None => self.log(model, &format!("{units} ({bounds})")),
                    Some(error) => self.say(
                        Some(model),
                        &format!(
                            "batch {done} of {total} ({bounds}) failed: {}",
                            first_line(error.message())
                        ),
                    ),
                }
                self.update(model, |running| running.units = Some(units));
            }
            Event::Retrying { model, attempt, delay_seconds, error, .. } => {
                let (cause, delay) = (first_line(error.message()), elapsed(*delay_seconds));
                self.say(Some(model), &format!("{cause}; attempt {attempt} follows in {delay}"));
            }
            Event::Warning { model, warning, .. } => {
                self.bars.suspend(|| self.console.warning(model.as_deref(), warning));
            }
            Event::ModelFinished(report) => self.finish(report),
            Event::TestFinished(test) => {
                self.bars.suspend(|| super::tests::print(self.console, test))
            }
            Event::Message { model, text, .. } => {
                text.lines().for_each(|line| self.say(model.as_deref(), line))
            }
            _ => {}
        }
    }

    fn start(&mut self, model: &str) {
        let template = "{spinner:.cyan}       {prefix:.bold}  {elapsed:.dim}  {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let padding = " ".repeat(self.name_width.saturating_sub(model.width()));
        let bar = self.bars.add(ProgressBar::new_spinner().with_style(style));
        bar.set_prefix(visible(model) + &padding);
        if !self.bars.is_hidden() {
            bar.enable_steady_tick(TICK);
        }
        let (doing, now) = ("starting".to_owned(), Instant::now());
        let running = Running { bar, doing, rows: 0, units: None, planned: now, logged: now };
        self.running.insert(model.to_owned(), running);
    }

    fn update(&mut self, model: &str, change: impl FnOnce(&mut Running)) {
        let Some(running) = self.running.get_mut(model) else { return };
        change(running);
        let text = running.describe();
        running.bar.set_message(text.clone());
        if running.rows > 0 && running.logged.elapsed() >= LOG_INTERVAL {
            running.logged = Instant::now();
            self.log(model, &text);
        }
    }

    fn finish(&mut self, report: &ModelReport) {
        if let Some(running) = self.running.remove(&report.model) {
            running.bar.finish_and_clear();
            self.bars.remove(&running.bar);
        }
        self.bars.suspend(|| {
            self.console.result(&model_line(report, self.name_width));
            // An interruption needs no error message, unless there is a hint about what to do next.
            let telling =
                |error: &&Error| report.outcome != Outcome::Interrupted || error.hint().is_some();
            if let Some(error) = report.error.as_ref().filter(telling) {
                self.console.error(&report.model, error);
            }
        });
    }

    /// Prints a permanent line, whether or not there is a terminal.
    fn say(&self, model: Option<&str>, message: &str) {
        let line = model.map_or(message.to_owned(), |model| format!("{model}: {message}"));
        self.bars.suspend(|| self.console.note(&paint(WARY, line)));
    }

    /// Prints a line only if there is no terminal, where the live status lines would show the same thing.
    fn log(&self, model: &str, message: &str) {
        if self.bars.is_hidden() {
            self.console.note(&visible(&format!("{model}: {message}")));
        }
    }
}
