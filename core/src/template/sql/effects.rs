//! Finds what SQL depends on or changes, beside the tables that it reads.

use super::{Mention, Tokens};

const CLOCK_WORDS: &str = "current_date current_time current_timestamp current_datetime localtime localtimestamp sysdate systimestamp";
const CLOCK_CONSTANTS: &str = "'now' 'today' 'yesterday' 'tomorrow'";

/// Functions that read the clock or draw a random value.
const CALLS: &str = "now today curdate getdate getutcdate sysdatetime sysutcdatetime sysdatetimeoffset timeofday clock_timestamp \
    statement_timestamp transaction_timestamp get_current_time get_current_timestamp current_localtimestamp ago \
    rand randn random random_normal uuid uuidv4 uuidv7 newid generate_uuid gen_random_uuid uuid_generate_v4 nextval";

/// The word by which a query reads the clock or a random value, if it does.
pub(crate) fn reads_clock(sql: &str) -> Option<String> {
    let tokens = Tokens::new(sql);
    let depths = tokens.depths();
    // These count from now when they are given one argument less.
    let has_default = |at: usize| {
        let mut within = (at + 2..depths.len()).take_while(|next| depths[*next] > depths[at]);
        match tokens.name(at).as_str() {
            "age" => !within.any(|next| depths[next] == depths[at] + 1 && tokens.is(next, ",")),
            "unix_timestamp" | "uuid_string" => within.next().is_none(),
            _ => false,
        }
    };
    let is_cast = |at| {
        tokens.is(at + 1, ":")
            || tokens.follows(at, "date timestamp timestamptz")
            || (at > 1 && tokens.is(at - 2, "cast date"))
    };
    let reads = |at: &usize| {
        (tokens.is(*at, CLOCK_WORDS) && !tokens.follows(*at, "."))
            || (tokens.is(*at, CLOCK_CONSTANTS) && is_cast(*at))
            || (tokens.is(at + 1, "(") && (tokens.is(*at, CALLS) || has_default(*at)))
    };
    (0..tokens.0.len()).find(reads).map(|at| tokens.name(at))
}

fn is_harmless(function: &str) -> bool {
    function.starts_with("pg_") || ["set_config", "setseed", "setval", "cast"].contains(&function)
}

/// Whether the word at `at`, in an `ALTER TABLE`, changes what a query of the table gives.
fn reshapes(tokens: &Tokens<'_>, at: usize) -> bool {
    let others = "constraint primary foreign unique check index not default clustering search row";
    tokens.is(at, "rename swap type partition")
        || (tokens.is(at, "add drop") && !tokens.is(at + 1, others))
}

/// The tables whose rows a statement changes, or `None` if it calls code that may change any.
pub(crate) fn written_tables(sql: &str) -> Option<Vec<Mention>> {
    let tokens = Tokens::new(sql);
    let calls = tokens.is(0, "select") && !(0..tokens.0.len()).any(|at| tokens.is_from(at));
    let is_own_code = |at: usize| {
        tokens.is_name(at)
            && tokens.is(at + 1, "(")
            && (at == 1 || tokens.follows(at, "."))
            && !is_harmless(&tokens.name(at))
    };
    if tokens.is(0, "call do exec execute begin declare")
        || (calls && (1..tokens.0.len()).any(is_own_code))
    {
        return None;
    }
    let mut written = Vec::new();
    for at in 0..tokens.0.len() {
        // The same words also name privileges, the clauses of a merge, and locks.
        let is_verb = tokens.is(at, "insert update delete merge truncate copy")
            && !tokens.follows(at, "then do for on .");
        let is_ddl = at == 0
            && tokens.is(at, "alter drop create")
            && (1..4).any(|next| tokens.is(next, "table"));
        if tokens.is(0, "grant revoke") || !(is_verb || is_ddl) {
            continue;
        }
        let fillers = "into from table only or replace ignore overwrite if not exists";
        let mut next = (at + 1..).find(|next| !tokens.is(*next, fillers)).unwrap_or(at);
        while tokens.is_name(next) {
            let (mut mention, end) =
                (Mention::at(&tokens, next), super::tables::name_at(&tokens, next).1);
            mention.is_table = true;

            let keeps_rows = (tokens.is(at, "alter")
                && !(end..tokens.0.len()).any(|it| reshapes(&tokens, it)))
                || (tokens.is(at, "copy") && tokens.is(end, "to"));
            written.extend((!keeps_rows).then_some(mention));
            next = if tokens.is(end, ",") { end + 1 } else { usize::MAX };
        }
    }
    Some(written)
}
