//! The web page's server, which checks who is asking and serves the page's own files.

mod api;
mod runner;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use alluvia_core::{ErrorKind, OpenOptions};
use api::{Api, Refusal};
use sha2::{Digest, Sha256};
use tiny_http::{Header, Method, Request, Response, Server};

use crate::failure::Failure;

const USUAL_PORT: u16 = 7878;

const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html", include_str!("../../page/index.html")),
    ("/style.css", "text/css", include_str!("../../page/style.css")),
    ("/app.js", "text/javascript", include_str!("../../page/app.js")),
    ("/calendar.js", "text/javascript", include_str!("../../page/calendar.js")),
    ("/chart.js", "text/javascript", include_str!("../../page/chart.js")),
    ("/dom.js", "text/javascript", include_str!("../../page/dom.js")),
    ("/graph.js", "text/javascript", include_str!("../../page/graph.js")),
    ("/panel.js", "text/javascript", include_str!("../../page/panel.js")),
];

const HEADERS: [(&str, &str); 4] = [
    (
        "Content-Security-Policy",
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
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
        root: PathBuf,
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
            api: Api::new(root, options),
        })
    }

    /// Returns the page's address. The token is in the fragment, which a browser never sends to a server.
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    /// Answers until the interrupt is raised, and then stops any run.
    pub(crate) fn serve(&self) {
        std::thread::scope(|scope| {
            while !self.api.is_stopping() {
                if let Ok(Some(request)) = self.server.recv_timeout(Duration::from_millis(100)) {
                    // Embedded engines parse and plan recursively on the calling thread, so it needs a large stack.
                    let thread = std::thread::Builder::new().stack_size(16 << 20);
                    let _ = thread.spawn_scoped(scope, || self.answer(request));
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
        let kind = format!("{kind}; charset=utf-8");
        let headers = HEADERS.into_iter().chain([("Content-Type", kind.as_str())]);
        let headers = headers.filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        let response = Response::from_data(body).with_status_code(status);
        let _ = request.respond(headers.fold(response, Response::with_header));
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
