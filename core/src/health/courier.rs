//! Delivers a mailbox's messages in order, beside the run or after it.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ureq::http::{StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::mailbox::Mailbox;
use crate::{Error, Result};

/// The argument with which [`OpenOptions::courier`](crate::OpenOptions::courier) is started.
pub const COURIER_COMMAND: &str = "deliver-alerts";

const TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before each attempt at a message. What is left after the last waits for the next run.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];
/// The answers that blame the message itself, which must not hold up those behind it.
const REJECTIONS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

pub(super) struct Delivery {
    mailbox: Mailbox,
    /// Whether the mailbox had any message.
    is_needed: bool,
    /// The thread that is worth waiting for.
    awaited: Option<JoinHandle<()>>,
}

/// Starts to deliver whatever is waiting, through `program` if there is one.
pub(super) fn send(mailbox: Mailbox, program: Option<&Path>, has_news: bool) -> Delivery {
    let is_needed = !mailbox.messages().is_empty();
    let start = || {
        // The program may have been replaced since this process began.
        let child = program.and_then(|program| hand_over(&mailbox, program).ok());
        let mailbox = mailbox.clone();
        let work = move || child.map_or_else(|| deliver(&mailbox), |mut child| drop(child.wait()));
        thread::Builder::new().spawn(work).ok()
    };
    let thread = (is_needed && mailbox.take_turn().is_some()).then(start).flatten();
    Delivery { mailbox, is_needed, awaited: thread.filter(|_| has_news) }
}

impl Delivery {
    /// Waits for the receiver, unless it is known to be failing.
    pub(super) fn wait(self, deadline: Instant) -> Result<()> {
        let is_going = || self.awaited.as_ref().is_some_and(|thread| !thread.is_finished());
        while is_going() && self.mailbox.failure().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        match self.mailbox.failure().filter(|_| self.is_needed) {
            Some(why) => Err(Error::refused(why)),
            None => Ok(()),
        }
    }
}

/// The process holds none of our output open, and the signals of our terminal do not reach it.
fn hand_over(mailbox: &Mailbox, program: &Path) -> io::Result<Child> {
    let mut command = Command::new(program);
    command.arg(COURIER_COMMAND).process_group(0).current_dir("/");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // An argument would show the URL to every user of the machine.
    child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(&serde_json::to_vec(mailbox)?))
        .transpose()?;
    Ok(child)
}

/// Does the work of [`COURIER_COMMAND`], whose standard input is `orders`.
pub fn act_as_courier(orders: impl Read) {
    serde_json::from_reader(orders).iter().for_each(deliver);
}

fn deliver(mailbox: &Mailbox) {
    // The turn is given up after each message, so that one which was posted meanwhile is never left behind.
    while !mailbox.messages().is_empty()
        && let Some(_turn) = mailbox.take_turn()
        && let Some(file) = mailbox.messages().first()
        && let Ok(body) = std::fs::read(file)
    {
        let is_settled = PAUSES.into_iter().any(|pause| {
            thread::sleep(pause);
            let answer = post(&mailbox.url, &body);
            let is_rejected = answer.as_ref().is_ok_and(|status| REJECTIONS.contains(status));
            let failure = match answer {
                Ok(status) if status.is_success() => None,
                Ok(status) if is_rejected => Some(format!("it answered {status}")),
                Ok(status) => Some(format!("it answered {status}; the message will be sent again")),
                Err(why) => Some(format!("{why}; the message will be sent again")),
            };
            mailbox.note_attempt(failure.as_deref());
            failure.is_none() || is_rejected
        });
        if !is_settled || std::fs::remove_file(file).is_err() {
            return;
        }
    }
}

fn post(url: &str, body: &[u8]) -> Result<StatusCode, String> {
    #[allow(deprecated, reason = "the adapters use ring too, since aws-lc is a long C build")]
    let ring = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(ring.into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIMEOUT))
        .user_agent("alluvia")
        .http_status_as_error(false)
        // After a redirect the message would be left out, and the answer would still be a success.
        .max_redirects(0);
    let sent = config.build().new_agent().post(url).content_type("application/json").send(body);
    // The host may be all that keeps a webhook's URL secret.
    let host = url.parse::<Uri>().ok().and_then(|url| url.host().map(str::to_owned));
    let hide = |why: String| why.replace(url, "***").replace(host.as_deref().unwrap_or(url), "***");
    sent.map(|answer| answer.status()).map_err(|error| match error {
        ureq::Error::Timeout(_) => format!("it did not answer within {TIMEOUT:?}"),
        ureq::Error::Io(error) => hide(error.to_string()),
        error => hide(error.to_string()),
    })
}
