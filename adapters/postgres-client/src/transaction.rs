//! Transactions. The driver hides both the server's transaction status and the tag that tells a
//! commit from a rollback. So the status is followed from the statements that were run, and the
//! server is asked whether a transaction is sound before it is committed.

use alluvia_plugin_sdk::{Error, ErrorKind, Result, Token};

use crate::Client;

/// The SQLSTATE of any statement in a transaction that has failed.
const IN_FAILED_TRANSACTION: &str = "25P02";

impl Client {
    /// Whether a transaction is open, even one that has failed.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// From now on every request runs in a transaction that `begin` starts, because a pooler may
    /// give each transaction another of its server connections.
    pub fn set_pooled(&mut self, begin: String) {
        self.pooled_begin = Some(begin);
    }

    /// Whether [`set_pooled`](Self::set_pooled) was called.
    pub fn is_pooled(&self) -> bool {
        self.pooled_begin.is_some()
    }

    /// Starts a transaction.
    pub fn begin(&mut self) -> Result<()> {
        let sql = self.pooled_begin.clone().unwrap_or_else(|| "BEGIN".to_owned());
        // A failure after the first statement has left a transaction that nobody else will end.
        self.simple(&sql, true, false).map(drop).inspect_err(|_| drop(self.rollback()))
    }

    /// Starts a transaction with `sql`, which begins with a `BEGIN`.
    pub fn begin_with(&mut self, sql: &str) -> Result<()> {
        // The settings that a pooled transaction needs take a query, after which its isolation could not be chosen.
        let settings = self.pooled_begin.as_ref().and_then(|begin| begin.split_once(';'));
        let sql = match settings {
            Some((begin, settings)) if begin.ends_with("READ ONLY") => {
                format!("{sql}; SET TRANSACTION READ ONLY; {settings}")
            }
            Some((_, settings)) => format!("{sql}; {settings}"),
            None => sql.to_owned(),
        };
        self.simple(&sql, true, false).map(drop).inspect_err(|_| drop(self.rollback()))
    }

    /// Commits, or fails. A transaction that the server would roll back instead is an error.
    pub fn commit(&mut self) -> Result<()> {
        if !self.in_transaction && !self.driver.is_broken() {
            return Err(Error::new(ErrorKind::Sql, "the transaction ended before its commit"));
        }
        match self.simple("SELECT 1", true, false) {
            Err(error) if error.code.as_deref() == Some(IN_FAILED_TRANSACTION) => {
                self.rollback()?;
                let why =
                    "the transaction was rolled back, because one of its statements had failed";
                Err(Error::new(ErrorKind::Sql, why))
            }
            Err(error) => Err(error),
            Ok(_) => self.in_doubt_if_lost(|client| client.execute("COMMIT").map(drop)),
        }
    }

    /// Rolls back the open transaction, if there is one. It does so even after a cancel.
    pub fn rollback(&mut self) -> Result<()> {
        if self.in_transaction { self.undo("ROLLBACK") } else { Ok(()) }
    }

    /// Runs `work` in the open transaction, or else in one of its own.
    pub fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // In a failed transaction the SELECT fails, whereas END alone would quietly roll back.
        self.enclosed(work, |client| client.execute("SELECT 1; END").map(drop))
    }

    fn enclosed<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
        end: fn(&mut Self) -> Result<()>,
    ) -> Result<T> {
        if self.in_transaction {
            return work(self);
        }
        self.begin()?;
        work(self).and_then(|done| end(self).map(|()| done)).inspect_err(|_| drop(self.rollback()))
    }

    /// Runs `work` on one connection to the server, which behind a pooler takes a transaction.
    pub fn pinned<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_pooled() { self.atomically(work) } else { work(self) }
    }

    /// Runs work that commits by itself unless a transaction is open. If the connection is lost
    /// during such a commit, the error says that its outcome is unknown.
    pub fn committing<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match self.in_transaction || self.is_pooled() {
            true => self.enclosed(work, Self::commit),
            false => self.in_doubt_if_lost(work),
        }
    }

    fn in_doubt_if_lost<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let was_alive = !self.driver.is_broken();
        work(self).map_err(|mut error| {
            if was_alive && self.driver.is_broken() {
                error.kind = ErrorKind::OutcomeUnknown;
                error.message += "; the server may or may not have committed";
            }
            error
        })
    }

    /// Notes the effect of statements of which the first `completed` succeeded and the next failed.
    pub(crate) fn follow(&mut self, statements: &[&[Token<'_>]], completed: usize) {
        for (at, statement) in statements.iter().enumerate().take(completed + 1) {
            match leaves_open(statement) {
                Some(open) if at < completed => self.in_transaction = open,
                // A commit that fails may or may not have ended its transaction.
                Some(_) if statement[0].is_any(&["COMMIT", "END"]) => drop(self.rollback()),
                _ => {}
            }
        }
    }
}

/// Whether a transaction is open after this statement, or `None` if it leaves that as it was.
pub fn leaves_open(statement: &[Token<'_>]) -> Option<bool> {
    let has = |word| statement.iter().any(|token| token.is(word));
    match statement.first()?.keyword()?.as_str() {
        "BEGIN" | "START" => Some(true),
        "COMMIT" | "END" | "ROLLBACK" | "ABORT" if !has("TO") => Some(has("CHAIN") && !has("NO")),
        "PREPARE" if statement.get(1)?.is("TRANSACTION") => Some(false),
        _ => None,
    }
}

/// Splits a script as the server does, into statements that are not empty. A `;` does not end one
/// inside parentheses, or inside the `BEGIN ATOMIC … END` of a function.
pub fn statements<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let (mut previous, mut in_body) = ("", false);
    let ends_one = |token: &Token<'a>| {
        let follows = |word: &str| previous.eq_ignore_ascii_case(word);
        in_body |= token.is("ATOMIC") && follows("BEGIN");
        in_body &= !(token.is("END") && (follows(";") || follows("ATOMIC")));
        previous = token.text;
        token.is(";") && token.depth == 0 && !in_body
    };
    tokens.split(ends_one).filter(|statement| !statement.is_empty()).collect()
}
