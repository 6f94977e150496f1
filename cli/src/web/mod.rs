//! The web page's server, which checks who is asking and serves the page's own files.

mod api;
mod runner;
mod runs;
mod statuses;

use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use alluvia_core::{ErrorKind, OpenOptions, Project};
use api::{Api, Refusal};
use sha2::{Digest, Sha256};
use tiny_http::{Method, Request, Server, StatusCode};

use crate::failure::Failure;

const USUAL_PORT: u16 = 7878;
/// Embedded engines parse and plan recursively on the calling thread, so it needs a large stack.
const STACK_BYTES: usize = 16 << 20;

const FILES: [(&str, &str, &str); 16] = [
    ("/", "text/html", include_str!("../../page/index.html")),
    ("/style.css", "text/css", include_str!("../../page/style.css")),
    ("/app.js", "text/javascript", include_str!("../../page/app.js")),
    ("/calendar.js", "text/javascript", include_str!("../../page/calendar.js")),
    ("/chart.js", "text/javascript", include_str!("../../page/chart.js")),
    ("/dom.js", "text/javascript", include_str!("../../page/dom.js")),
    ("/facts.js", "text/javascript", include_str!("../../page/facts.js")),
    ("/graph.js", "text/javascript", include_str!("../../page/graph.js")),
    ("/groups.js", "text/javascript", include_str!("../../page/groups.js")),
    ("/layout.js", "text/javascript", include_str!("../../page/layout.js")),
    ("/notices.js", "text/javascript", include_str!("../../page/notices.js")),
    ("/panel.js", "text/javascript", include_str!("../../page/panel.js")),
    ("/partitions.js", "text/javascript", include_str!("../../page/partitions.js")),
    ("/runs.js", "text/javascript", include_str!("../../page/runs.js")),
    ("/server.js", "text/javascript", include_str!("../../page/server.js")),
    ("/views.js", "text/javascript", include_str!("../../page/views.js")),
];

const HEADERS: [(&str, &str); 5] = [
    (
        "Content-Security-Policy",
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
    // The server may leave a new connection unread until an older one closes, so none is kept open.
    ("Connection", "close"),
];

pub(crate) struct Site {
    server: Server,
    port: u16,
    token: String,
    api: Api,
}

impl Site {
    pub(crate) fn bind(
        port: Option<u16>,
        project: &Project,
        options: OpenOptions,
    ) -> Result<Self, Box<Failure>> {
        let listen = |port| Server::http((Ipv4Addr::LOCALHOST, port));
        let server = port.map_or_else(|| listen(USUAL_PORT).or_else(|_| listen(0)), listen);
        let server = server.map_err(|error| {
            Failure::usage(format!("cannot listen on port {}: {error}", port.unwrap_or(0)))
                .with_hint("choose another with `--port`")
        })?;
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(|error| {
            Failure::new(ErrorKind::Refused, format!("cannot make a token: {error}"))
        })?;
        Ok(Self {
            port: server.server_addr().to_ip().map_or(0, |address| address.port()),
            server,
            token: bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            api: Api::new(project, options),
        })
    }

    /// Returns the page's address. The token is in the fragment, which a browser never sends to a server.
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    /// Answers until the interrupt is raised, and then stops any run.
    pub(crate) fn serve(&self) {
        std::thread::scope(|scope| {
            let thread = || std::thread::Builder::new().stack_size(STACK_BYTES);
            // A page that is first opened during a run then has statuses to show.
            let _ = thread().spawn_scoped(scope, || self.api.statuses().is_ok());
            while !self.api.is_stopping() {
                let request = self.server.recv_timeout(Duration::from_millis(200));
                self.api.runs.catch_up();
                if let Ok(Some(request)) = request {
                    let _ = thread().spawn_scoped(scope, || self.answer(request));
                }
            }
            self.api.runner.stop_and_wait();
        });
    }

    fn answer(&self, request: Request) {
        let (status, kind, body) = match self.route(&request) {
            Ok((kind, body)) => (200, kind, body),
            Err(Refusal(status, failure)) => {
                (status, "application/json", serde_json::json!({"error": failure}).to_string())
            }
        };
        // The library's own response would drop the header `Connection`.
        let (reason, length) = (StatusCode(status).default_reason_phrase(), body.len());
        let headers = HEADERS.map(|(name, value)| format!("{name}: {value}\r\n")).concat();
        let response = format!(
            "HTTP/1.1 {status} {reason}\r\n{headers}Content-Type: {kind}; charset=utf-8\r\n\
             Content-Length: {length}\r\n\r\n{body}"
        );
        let mut client = request.into_writer();
        let _ = client.write_all(response.as_bytes()).and_then(|()| client.flush());
    }

    fn route(&self, request: &Request) -> Result<(&'static str, String), Refusal> {
        let header = |name: &'static str| {
            let found = request.headers().iter().find(|header| header.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        // Any other host name may be one that another site has pointed at this machine (DNS rebinding). We accept any
        // port, so that the port can be forwarded.
        let is_local = |host: &&str| {
            let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
            ["127.0.0.1", "localhost"].contains(&name.map_or(*host, |(name, _)| name))
        };
        let Some(host) = header("Host").filter(is_local) else {
            return Err(Refusal::new(403, "the page answers only as 127.0.0.1 or localhost"));
        };
        if header("Origin").is_some_and(|origin| origin != format!("http://{host}")) {
            return Err(Refusal::new(403, "the request comes from another site"));
        }
        let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
        let Some(route) = path.strip_prefix("/api/") else {
            let file = FILES.iter().find(|file| file.0 == path && *request.method() == Method::Get);
            let file = file.map(|(_, kind, text)| (*kind, (*text).to_owned()));
            return file.ok_or_else(|| Refusal::new(404, "there is no such page"));
        };
        // We compare digests, so that the time taken reveals nothing about the token.
        let given = header("Authorization").and_then(|value| value.strip_prefix("Bearer "));
        if given.map(Sha256::digest) != Some(Sha256::digest(&self.token)) {
            let why = "the token is missing or old: open the address that `alluvia ui` printed";
            return Err(Refusal::new(401, why));
        }
        Ok(("application/json", self.api.answer(request.method(), route, query)?.to_string()))
    }
}
