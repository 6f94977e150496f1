//! Keeps a connection from writing, for a target that its connector does not allow.
//!
//! Every request passes here, so no command can forget to ask. The adapter is opened read-only as well, since only the
//! warehouse can tell whether a user's query, or a function that it calls, writes.

use alluvia_abi::{Line, LogRequest, Request, SpanKind, Step, Syntax};

use crate::{Error, Result};

/// The first words of statements that change a database.
const WRITING: &str = "insert update delete merge upsert replace truncate create alter drop undrop rename grant revoke \
    comment refresh vacuum optimize restore import";

/// What follows `CREATE` or `ALTER` in a statement that changes only its session.
const OF_THE_SESSION: &str = "temp temporary secret session";

pub(crate) struct WriteBan {
    pub refusal: Error,
    pub syntax: Syntax,
}

impl WriteBan {
    pub(super) fn check(&self, request: &Request) -> Result<()> {
        let step_writes = |step: &Step| match step {
            Step::Sql(sql) => self.is_write(sql),
            Step::CreateTable { table, .. }
            | Step::InsertValues { table, .. }
            | Step::DropTable(table) => !table.is_temporary(),
            _ => true,
        };
        let writes = match request {
            Request::Execute { step, .. } => step_writes(step),
            Request::Statement(sql) => self.is_write(sql),
            Request::Script(script) => {
                script.lines.iter().any(|line| matches!(line, Line::Execute(it) if step_writes(it)))
            }
            Request::Load { table, .. } => !table.is_temporary(),
            // Reading a log moves its slot on, past changes that the slot's rightful reader has yet to see.
            Request::ChangeLog(request) => !matches!(request, LogRequest::Status { .. }),
            Request::Lock { .. } | Request::Try { .. } => true,
            _ => false,
        };
        if writes { Err(self.refusal.clone()) } else { Ok(()) }
    }

    /// Says why the connection is read-only, if that is what the warehouse complains of.
    pub(super) fn explain(&self, error: Error) -> Error {
        let message = error.message().to_lowercase().replace(['-', '_'], " ");
        match self.refusal.hint().filter(|_| message.contains("read only")) {
            Some(hint) => error.because_of(&self.refusal).with_hint(hint),
            None => error,
        }
    }

    fn is_write(&self, statement: &str) -> bool {
        let is_among = |word: &String, words: &str| words.split(' ').any(|own| own == word);
        let mut words = code_words(statement, self.syntax);
        let verb = words.next().unwrap_or_default();
        let object = words.find(|word| !is_among(word, "or replace")).unwrap_or_default();
        is_among(&verb, WRITING)
            && !(is_among(&verb, "create alter") && is_among(&object, OF_THE_SESSION))
    }
}

/// The words of a statement in lower case, without those of its comments and its quotes.
pub(crate) fn code_words(statement: &str, syntax: Syntax) -> impl Iterator<Item = String> {
    let code = syntax.spans(statement).into_iter().filter(|span| span.kind == SpanKind::Code);
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    let words = code.flat_map(move |span| statement[span.range].split(is_gap));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}
