//! Sends statements in a Snowflake session, waits for them, and finds out whether they ran.

mod key_pair;
mod login;
mod reply;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use alluvia_plugin_sdk::http::{Http, Repeat, Request, Response, Retries};
use alluvia_plugin_sdk::serde_json::json;
use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};
use uuid::Uuid;

use self::login::Login;
use self::reply::Reply;
pub(crate) use self::reply::{Chunk, Outcome, ResultColumn};
use crate::config::Config;

/// What a statement may do, which decides what a lost reply means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    /// It asks where a file may be uploaded.
    Put,
    Write,
    /// It is a write that Alluvia generated, in which a time that becomes text keeps every digit.
    ExactWrite,
    /// It ends a transaction, so the host's cancel does not stop it.
    End,
}

pub(crate) struct Session {
    pub config: Arc<Config>,
    pub host: Host,
    pub http: Http,
    /// Absent once the session has ended. The next statement outside a transaction logs in again.
    login: Option<Login>,
    pub server_version: String,
    /// The stored name of the current schema, if there is one.
    pub schema: Option<String>,
    in_transaction: bool,
    sequence: u64,
}

impl Session {
    pub(crate) fn open(config: Arc<Config>, host: &Host) -> Result<Self> {
        let mut session = Self {
            http: Http::new(host).with_retries(config.retries),
            config,
            host: host.clone(),
            login: None,
            server_version: String::new(),
            schema: None,
            in_transaction: false,
            sequence: 0,
        };
        session.log_in()?;
        Ok(session)
    }

    pub(crate) fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub(crate) fn begin(&mut self) -> Result<()> {
        self.run("BEGIN TRANSACTION", Effect::Read).inspect_err(|_| self.close())?;
        self.in_transaction = true;
        Ok(())
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.run("COMMIT", Effect::End)?;
        self.in_transaction = false;
        Ok(())
    }

    /// This cannot fail: if `ROLLBACK` does, the session is closed and so never commits.
    pub(crate) fn rollback(&mut self) {
        if self.run("ROLLBACK", Effect::End).is_err() {
            self.close();
        }
        self.in_transaction = false;
    }

    /// Runs one statement to its end.
    pub(crate) fn run(&mut self, sql: &str, effect: Effect) -> Result<Outcome> {
        if self.login.is_none() {
            if self.in_transaction {
                let message = "the session ended, and its transaction with it";
                return Err(Error::new(ErrorKind::Retryable, message));
            }
            self.log_in()?;
        }
        let id = Uuid::new_v4().to_string();
        let may_have_run = Arc::new(AtomicBool::new(false));
        let error = match self.submit_and_wait(sql, effect, &id, &may_have_run) {
            Ok(reply) => return self.conclude(reply, effect).map_err(|e| e.with_statement(sql)),
            Err(error) => error.with_statement(sql),
        };
        let in_doubt = may_have_run.load(Ordering::SeqCst)
            || matches!(error.kind, ErrorKind::OutcomeUnknown | ErrorKind::Cancelled);
        Err(if in_doubt { self.give_up(sql, effect, &id, error) } else { error })
    }

    /// Fetches a finished query's result again, with fresh links to its chunks.
    pub(crate) fn outcome_of(&mut self, query_id: &str) -> Result<Outcome> {
        let reply = self.get(&self.http.clone(), &format!("/queries/{query_id}/result"))?;
        self.conclude(reply, Effect::Read)
    }

    /// Sends a statement and polls until Snowflake reports that it has ended.
    fn submit_and_wait(
        &mut self,
        sql: &str,
        effect: Effect,
        id: &str,
        may_have_run: &Arc<AtomicBool>,
    ) -> Result<Reply<Outcome>> {
        let http =
            if effect == Effect::End { self.http.uncancellable() } else { self.http.clone() };
        self.sequence += 1;
        let started = unix_time().as_millis().to_string();
        let mut body = json!({"sqlText": sql, "asyncExec": false, "sequenceId": self.sequence});
        if effect == Effect::ExactWrite {
            let zoned = "YYYY-MM-DD HH24:MI:SS.FF9 TZHTZM";
            body["parameters"] = json!({
                "TIME_OUTPUT_FORMAT": "HH24:MI:SS.FF9",
                "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF9",
                "TIMESTAMP_LTZ_OUTPUT_FORMAT": zoned,
                "TIMESTAMP_TZ_OUTPUT_FORMAT": zoned,
            });
        }
        let url = format!("{}/queries/v1/query-request", self.config.endpoint);
        let accept =
            if effect == Effect::Put { "application/json" } else { "application/snowflake" };
        let mut reply = self.authorized(&http, || {
            let (resent, started) = (may_have_run.clone(), started.clone());
            // If Snowflake has seen the request id, it returns that statement's result again.
            let request = http.post(&url).query("requestId", id).repeat(Repeat::Deduplicated);
            let request = request.on_retry(move |url, failures| {
                resent.store(true, Ordering::SeqCst);
                let mut query = url.query_pairs_mut();
                query.append_pair("retryCount", &failures.to_string());
                query.append_pair("clientStartTime", &started);
            });
            request.header("accept", accept).json(&body)
        })?;

        let (mut result_path, mut pause) = (None, Duration::from_millis(10));
        while reply.is_in_progress() {
            may_have_run.store(true, Ordering::SeqCst);
            let path = reply.data.get_result_url.filter(|path| path.starts_with('/'));
            let path = result_path.insert(path.or(result_path.clone()).ok_or_else(|| {
                Error::new(ErrorKind::Retryable, "Snowflake did not say where the result will be")
            })?);
            // Snowflake normally holds a poll open. The pause matters only if one returns at once.
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(250));
            reply = self.get(&http, path)?;
        }
        Ok(reply)
    }

    fn get(&mut self, http: &Http, path: &str) -> Result<Reply<Outcome>> {
        let url = format!("{}{path}", self.config.endpoint);
        self.authorized(http, || http.get(&url).header("accept", "application/snowflake"))
    }

    /// Sends a request with the session's token, which is renewed if it has expired.
    fn authorized(&mut self, http: &Http, request: impl Fn() -> Request) -> Result<Reply<Outcome>> {
        let ended = || Error::new(ErrorKind::Retryable, "the session has ended");
        let login = self.login.as_mut().ok_or_else(ended)?;
        let mut reply = exchange(login.authorize(request()))?;
        if reply.token_expired() {
            match login.renew(http, &self.config)? {
                Ok(()) => reply = exchange(login.authorize(request()))?,
                Err(refusal) => reply = refusal,
            }
        }
        if reply.session_ended() {
            self.login = None;
            return Err(reply.error(ErrorKind::Retryable));
        }
        Ok(reply)
    }

    fn conclude(&mut self, reply: Reply<Outcome>, effect: Effect) -> Result<Outcome> {
        if !reply.success {
            let mut error = reply.statement_error();
            if effect == Effect::End && error.kind == ErrorKind::Retryable {
                error.kind = ErrorKind::OutcomeUnknown;
            }
            return Err(error);
        }
        if let Some(schema) = &reply.data.final_schema_name {
            self.schema = Some(schema.clone());
        }
        Ok(reply.data)
    }

    /// Aborts a statement whose reply never came. The error's kind says if it may have committed.
    fn give_up(&mut self, sql: &str, effect: Effect, id: &str, mut error: Error) -> Error {
        let url = format!("{}/queries/v1/abort-request", self.config.endpoint);
        let (http, body) = (self.cleanup_http(), json!({"sqlText": sql, "requestId": id}));
        let abort_id = Uuid::new_v4().to_string();
        let abort = || http.post(&url).query("requestId", &abort_id).json(&body);
        let _ = self.authorized(&http, || abort().repeat(Repeat::Safe));
        // The statement may still be on its way. After a ROLLBACK it would commit by itself.
        if self.in_transaction {
            self.close();
        }
        let may_have_committed = match effect {
            Effect::Read | Effect::Put => false,
            Effect::Write | Effect::ExactWrite => !self.in_transaction,
            Effect::End => true,
        };
        error.kind = match error.kind {
            ErrorKind::Cancelled => ErrorKind::Cancelled,
            _ if may_have_committed => ErrorKind::OutcomeUnknown,
            ErrorKind::OutcomeUnknown => ErrorKind::Retryable,
            kind => kind,
        };
        error
    }

    fn log_in(&mut self) -> Result<()> {
        let (login, start) = Login::new(&self.http, &self.config)?;
        self.login = Some(login);
        self.server_version = start.server_version;
        self.schema = start.schema;
        if let (Some(database), None) = (&self.config.database, start.database) {
            let message = format!("the database {database} does not exist or is not authorized");
            self.close();
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("check `database`, and that the connector's role has USAGE on it"));
        }
        Ok(())
    }

    /// Ends the session, which rolls back its transaction and drops its temporary objects.
    fn close(&mut self) {
        let url = format!("{}/session?delete=true", self.config.endpoint);
        let http = self.cleanup_http();
        let _ = self.authorized(&http, || http.post(&url).json(&json!({})).repeat(Repeat::Safe));
        self.login = None;
    }

    /// A client for cleaning up, which must go on after a cancel but must not delay the exit.
    fn cleanup_http(&self) -> Http {
        let twice = Retries::new(2, Duration::from_millis(100));
        self.http.uncancellable().with_retries(twice).with_timeout(Duration::from_secs(5))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

fn exchange<T: Default + serde::de::DeserializeOwned>(request: Request) -> Result<Reply<T>> {
    let response = request.retry_if(is_garbled).send()?;
    match response.json::<Reply<T>>() {
        Ok(reply) if response.status().is_success() || reply.is_explained() => Ok(reply),
        parsed => response.success().and(parsed).map_err(|mut error| {
            // The reply is unreadable, so it is unknown whether the statement ran.
            if error.kind == ErrorKind::Internal {
                error.kind = ErrorKind::OutcomeUnknown;
            }
            error
        }),
    }
}

/// Whether a successful reply has an empty or partial body, which a proxy can cause.
fn is_garbled(response: &Response) -> bool {
    let body = response.body().trim_ascii();
    response.status().is_success() && !(body.starts_with(b"{") && body.ends_with(b"}"))
}

pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
