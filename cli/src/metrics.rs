//! Serves the metrics of `schedule` and `run --watch`, for Prometheus.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use alluvia_core::{Meter, ModelReport, Outcome, Problem, Reading, RowCounts};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};
use serde_json::json;
use tiny_http::{Header, Response, Server};

use crate::console::Console;
use crate::failure::Failure;
use crate::log::{Level, Line};
use crate::view::text::word;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;
type Seconds = Gauge<f64, AtomicU64>;

#[derive(Debug)]
struct Metrics {
    runs: Labelled<Counter>,
    model_runs: Labelled<Counter>,
    rows: Labelled<Counter>,
    phases: Labelled<Counter<f64, AtomicU64>>,
    last_run: Labelled<Seconds>,
    last_success: Labelled<Seconds>,
    failing: Labelled<Gauge>,
    stale: Labelled<Gauge>,
}

/// Reads `HOST:PORT`, or a port on this machine's loopback.
pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let local = text.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let address = local.or_else(|| text.to_socket_addrs().ok()?.next());
    address.ok_or("write a port, or an address such as 0.0.0.0:9464")
}

/// Answers on a thread of its own, for as long as the process lives.
pub(crate) fn serve(
    address: SocketAddr,
    console: &Console,
) -> Result<Arc<dyn Meter>, Box<Failure>> {
    let failed = |error: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot serve metrics on {address}: {error}"))
            .with_hint("choose another address for `--metrics`")
    };
    let server = Server::http(address).map_err(|error| failed(&error))?;
    let url = format!("http://{}/metrics", server.server_addr());
    let mut registry = Registry::with_prefix("alluvia");
    let metrics = Metrics::new(&mut registry);
    let answer = move || {
        for request in server.incoming_requests() {
            let mut text = String::new();
            let is_found = request.url().split('?').next() == Some("/metrics");
            let response = match is_found && encode(&mut text, &registry).is_ok() {
                true => Header::from_bytes("Content-Type", CONTENT_TYPE)
                    .into_iter()
                    .fold(Response::from_string(text), Response::with_header),
                false => Response::from_string("see /metrics\n").with_status_code(404),
            };
            let _ = request.respond(response);
        }
    };
    std::thread::Builder::new().spawn(answer).map_err(|error| failed(&error))?;
    let line = Line::new(Level::Info, format!("metrics are at {url}"));
    console.log(line.about(&json!({"event": "metrics", "url": url})));
    Ok(Arc::new(metrics))
}

impl Metrics {
    fn new(registry: &mut Registry) -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        Self {
            runs: add(registry, "runs", "Runs that have ended"),
            model_runs: add(registry, "model_runs", "Runs of a model that have ended"),
            rows: add(registry, "model_rows", "Rows that a model has read and written"),
            phases: add(registry, "model_phase_seconds", "Time that a model has spent in a phase"),
            last_run: add(registry, "model_last_run_seconds", "How long its latest run took"),
            last_success: add(
                registry,
                "model_last_success_timestamp_seconds",
                "When its latest successful run began",
            ),
            failing: add(registry, "model_failing", "Whether its latest run failed"),
            stale: add(registry, "model_stale", "Whether it is older than its freshness allows"),
        }
    }

    fn count(&self, report: &ModelReport) {
        let model = || ("model", report.model.clone());
        self.model_runs.get_or_create(&vec![model(), ("outcome", word(report.outcome))]).inc();
        if report.outcome == Outcome::Skipped {
            return;
        }
        let RowCounts { read, inserted, updated, deleted, rejected, .. } = report.rows;
        let kinds = ["read", "inserted", "updated", "deleted", "rejected"];
        for (kind, rows) in kinds.into_iter().zip([read, inserted, updated, deleted, rejected]) {
            self.rows.get_or_create(&vec![model(), ("kind", kind.to_owned())]).inc_by(rows);
        }
        for (phase, seconds) in &report.phases {
            self.phases.get_or_create(&vec![model(), ("phase", word(phase))]).inc_by(*seconds);
        }
        self.last_run.get_or_create(&vec![model()]).set(report.seconds);
    }

    /// The ledger's time may come in after that of a newer run.
    fn note_success(&self, model: &str, unix_seconds: f64) {
        let gauge = self.last_success.get_or_create(&vec![("model", model.to_owned())]);
        gauge.set(gauge.get().max(unix_seconds));
    }
}

// Each metric is an atomic number, so a panic cannot leave one half updated.
impl RefUnwindSafe for Metrics {}

impl Meter for Metrics {
    fn take(&self, reading: Reading<'_>) {
        match reading {
            Reading::Run(report) => {
                let began = jiff::Timestamp::now().as_duration().as_secs_f64() - report.seconds;
                for model in &report.models {
                    self.count(model);
                    if model.outcome == Outcome::Succeeded {
                        self.note_success(&model.model, began);
                    }
                }
                let outcome = match report.succeeded() {
                    _ if report.interrupted => Outcome::Interrupted,
                    true => Outcome::Succeeded,
                    false => Outcome::Failed,
                };
                self.runs.get_or_create(&vec![("outcome", word(outcome))]).inc();
            }
            Reading::LastSuccess { model, unix_seconds } => self.note_success(model, unix_seconds),
            Reading::Problem { model, problem, is_present } => {
                let gauges = if problem == Problem::Stale { &self.stale } else { &self.failing };
                gauges.get_or_create(&vec![("model", model.to_owned())]).set(is_present.into());
            }
        }
    }
}
