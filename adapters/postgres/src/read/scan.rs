//! Recognises a query that gives the same rows when its table is read in parts, by several
//! sessions. Both its text and the server's plan must say so; any doubt means no.

use alluvia_plugin_sdk::serde_json::{self, Value as Json};
use alluvia_plugin_sdk::{Token, TokenKind};

use crate::syntax::tokens;

/// Keywords that look at more than one row, or that could stand after the `WHERE` clause.
const NOT_ROW_BY_ROW: &str = "DISTINCT EXCEPT FETCH FOR GROUP HAVING INTERSECT INTO JOIN LIMIT \
    OFFSET ORDER OVER TABLE TABLESAMPLE UNION VALUES WINDOW ;";

/// Keywords whose value differs between sessions, though they are not called like functions.
const OF_THE_SESSION: &str = "CURRENT_DATE CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME \
    CURRENT_TIMESTAMP CURRENT_USER LOCALTIME LOCALTIMESTAMP SESSION_USER SYSTEM_USER USER";

/// What may stand before `(` in a plan: keywords, types, and functions of their arguments alone.
const HARMLESS: &str = "ALL AND ANY CASE ELSE FROM NOT OR THEN WHEN ZONE \
    bit character numeric time timestamp varying \
    abs btrim coalesce concat date_part date_trunc extract greatest least length lower md5 nullif \
    replace round split_part substr substring timezone trim upper";

/// `SELECT … FROM table [WHERE …]`, perhaps inside further selects of that form.
pub(crate) struct Scan<'a> {
    pub(super) sql: &'a str,
    /// The table's name as it is written.
    pub(super) table: String,
    /// Where the condition on the table starts, if it has one.
    condition: Option<usize>,
    /// Where the innermost select ends.
    end: usize,
}

impl<'a> Scan<'a> {
    pub(crate) fn parse(sql: &'a str, tokens: &[Token<'_>]) -> Option<Self> {
        if tokens.iter().any(|token| is_among(token, NOT_ROW_BY_ROW) || names_the_present(token)) {
            return None;
        }
        let (mut rest, mut selects) = (tokens, 0);
        loop {
            rest.first().filter(|first| first.is("SELECT"))?;
            selects += 1;
            rest = &rest[at_this_depth(rest, "FROM")? + 1..];
            if !rest.first()?.is("(") {
                break;
            }
            rest = &rest[1..];
        }
        if tokens.iter().filter(|token| token.is("SELECT")).count() != selects {
            return None;
        }
        let clauses = &rest[..at_this_depth(rest, ")").unwrap_or(rest.len())];
        let condition = at_this_depth(clauses, "WHERE");
        Some(Self {
            sql,
            table: table_of(&clauses[..condition.unwrap_or(clauses.len())])?,
            condition: condition.map(|at| clauses[at].range.end),
            end: clauses.last()?.range.end,
        })
    }

    /// The query over the pages from `first` up to `end`, or to the last.
    pub(crate) fn of_pages(&self, first: u64, end: Option<u64>) -> String {
        let below = end.map(|end| format!(" AND ctid < '({end},0)'")).unwrap_or_default();
        let range = format!("ctid >= '({first},0)'{below}");
        let (before, after) = self.sql.split_at(self.end);
        match self.condition.map(|start| before.split_at(start)) {
            Some((head, condition)) => format!("{head} {range} AND ({condition}){after}"),
            None => format!("{before} WHERE {range}{after}"),
        }
    }
}

/// Whether the token is one of the words in a list with spaces between.
fn is_among(token: &Token<'_>, list: &str) -> bool {
    list.split(' ').any(|word| token.is(word))
}

/// Strings such as `'now'` become constants as each session parses them.
fn names_the_present(token: &Token<'_>) -> bool {
    let relative = ["now", "today", "tomorrow", "yesterday"];
    let mut words = token.text.split(|c: char| !c.is_ascii_alphabetic());
    token.kind == TokenKind::String
        && words.any(|word| relative.iter().any(|name| word.eq_ignore_ascii_case(name)))
}

/// Where `wanted` first stands outside any further parentheses.
fn at_this_depth(tokens: &[Token<'_>], wanted: &str) -> Option<usize> {
    let mut depth = 0_u32;
    for (at, token) in tokens.iter().enumerate() {
        if depth == 0 && token.is(wanted) {
            return Some(at);
        }
        depth = (depth + u32::from(token.is("("))).checked_sub(token.is(")").into())?;
    }
    None
}

/// The name in `[schema.]table [[AS] alias]`.
fn table_of(source: &[Token<'_>]) -> Option<String> {
    let qualified = source.get(1).is_some_and(|token| token.is("."));
    let (name, alias) = source.split_at_checked(if qualified { 3 } else { 1 })?;
    let alias = if alias.first().is_some_and(|token| token.is("AS")) { &alias[1..] } else { alias };
    let plain =
        name.iter().step_by(2).chain(alias).all(|token| token.name().is_some()) && alias.len() <= 1;
    plain.then(|| name.iter().map(|token| token.text).collect())
}

/// Whether the output of `EXPLAIN (VERBOSE, FORMAT JSON)` is one sequential scan, computing
/// nothing that could differ between sessions.
pub(super) fn is_plain(explained: &str) -> bool {
    let explained: Json = serde_json::from_str(explained).unwrap_or_default();
    let plan = &explained[0]["Plan"];
    let mut computed = plan["Output"].as_array().into_iter().flatten().chain([&plan["Filter"]]);
    plan["Node Type"] == "Seq Scan"
        && plan["Plans"].is_null()
        && computed.all(|expression| is_repeatable(expression.as_str().unwrap_or_default()))
}

fn is_repeatable(expression: &str) -> bool {
    let tokens = tokens(expression);
    let harmful_call = |at: usize| {
        let qualified = at > 0 && tokens[at - 1].is(".");
        tokens[at].name().is_some()
            && tokens.get(at + 1).is_some_and(|next| next.is("("))
            && (qualified || !is_among(&tokens[at], HARMLESS))
    };
    !(0..tokens.len()).any(|at| harmful_call(at) || is_among(&tokens[at], OF_THE_SESSION))
}
