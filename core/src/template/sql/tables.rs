//! Finds the tables that a query names.

use std::collections::HashMap;

use alluvia_abi::TableName;

use super::{Kind, Tokens, mentions};

const AFTER_FROM: &str =
    "select where group order having qualify window limit union except intersect set returning ;";

/// What is known inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// In `extract(x FROM y)` and its like, FROM names no table.
    in_call: bool,
    in_from: bool,
    expects_table: bool,
    in_with: bool,
    recursive: bool,
    /// The CTE being defined, whose name still means the table until its body ends.
    defining: Option<String>,
    ctes: Vec<String>,
}

/// Whether `sql` reads `table`, in the sense of [`Mention::is`](super::Mention::is).
pub(crate) fn reads_table(sql: &str, table: &TableName, spelt: &str, bare_is_own: bool) -> bool {
    mentions(sql).iter().any(|mention| mention.is(table, spelt, bare_is_own))
}

/// The parts of each table's name. CTEs and table functions are left out.
pub(in crate::template) fn tables(sql: &str) -> Vec<Vec<String>> {
    let tokens = Tokens::new(sql);
    let named = table_positions(&tokens).into_iter().filter(|at| tokens.is_name(*at));
    named.map(|at| name_at(&tokens, at).0).collect()
}

/// The first token of each table's name, and each constant that stands in a table's place.
pub(super) fn table_positions(tokens: &Tokens<'_>) -> Vec<usize> {
    let is_call = |at: &usize| tokens.is_name(*at) && tokens.is(name_at(tokens, *at).1, "(");
    source_positions(tokens).into_iter().filter(|at| !is_call(at)).collect()
}

/// As [`table_positions`], with the functions that stand in a table's place.
pub(super) fn source_positions(tokens: &Tokens<'_>) -> Vec<usize> {
    let mut tables = Vec::new();
    let (mut outer, mut level) = (Vec::new(), Level::default());
    // For each CTE's name, how many open levels define it.
    let mut visible: HashMap<String, usize> = HashMap::new();
    for at in 0..tokens.0.len() {
        let is = |words| tokens.is(at, words) && !tokens.follows(at, ".");
        let expects_table = std::mem::take(&mut level.expects_table);
        if is("( [ {") {
            let in_call = tokens.follows(at, "extract substring substr trim overlay position");
            let joins = expects_table && is("(");
            let inner = Level { in_call, in_from: joins, expects_table: joins, ..Level::default() };
            outer.push(std::mem::replace(&mut level, inner));
        } else if is(") ] }") {
            for name in std::mem::replace(&mut level, outer.pop().unwrap_or_default()).ctes {
                visible.entry(name).and_modify(|count| *count -= 1);
            }
            if !tokens.is(at + 1, "as using") {
                level.define(&mut visible);
            }
        } else if is("with") && !tokens.is(at + 1, "ordinality offset time (") {
            (level.in_with, level.in_from) = (true, false);
            level.recursive = tokens.is(at + 1, "recursive");
        } else if (tokens.is_from(at) && !level.in_call) || is("join") {
            (level.in_from, level.expects_table, level.in_with) = (true, true, false);
        } else if is(AFTER_FROM) {
            (level.in_from, level.in_with) = (false, false);
        } else if is(",") {
            level.expects_table = level.in_from;
        } else if is("pivot unpivot table summarize describe")
            && (at == 0
                || tokens.follows(at, "( ) ;")
                || (is("table") && tokens.follows(at, "union except intersect all distinct")))
        {
            level.expects_table = !tokens.is(at + 1, "(");
        } else if expects_table && is("lateral only") {
            level.expects_table = true;
        } else if level.in_with && tokens.follows(at, "with recursive ,") && !is("recursive") {
            level.defining = name_at(tokens, at).0.pop().map(|name| name.to_lowercase());
            if level.recursive {
                level.define(&mut visible);
            }
        } else if expects_table && is("values") {
            level.in_from = false;
        } else if expects_table && tokens.is_name(at) {
            let (parts, end) = name_at(tokens, at);
            let is_cte = |name: &String| visible.get(&name.to_lowercase()) > Some(&0);
            if tokens.is(end, "(") || !matches!(&parts[..], [name] if is_cte(name)) {
                tables.push(at);
            }
        } else if expects_table && tokens.kind(at) == Some(Kind::Constant) {
            tables.push(at);
        }
    }
    tables
}

impl Level {
    fn define(&mut self, visible: &mut HashMap<String, usize>) {
        if let Some(name) = self.defining.take() {
            *visible.entry(name.clone()).or_default() += 1;
            self.ctes.push(name);
        }
    }
}

/// The parts of the dotted name that starts at `at`, and the index of the token after it.
pub(super) fn name_at(tokens: &Tokens<'_>, mut at: usize) -> (Vec<String>, usize) {
    let mut parts = Vec::new();
    while tokens.is_name(at) {
        let token = &tokens.0[at];
        match token.text.strip_prefix('"') {
            Some(rest) => parts.push(rest.strip_suffix('"').unwrap_or(rest).replace("\"\"", "\"")),
            None if token.kind == Kind::Word => parts.push(token.text.to_owned()),
            None if let Some(rest) = token.text.strip_prefix('[') => {
                parts.push(rest.strip_suffix(']').unwrap_or(rest).replace("]]", "]"));
            }
            // One pair of backticks may hold a whole path.
            None => parts.extend(token.text.trim_matches('`').split('.').map(str::to_owned)),
        }
        if !tokens.is(at + 1, ".") {
            return (parts, at + 1);
        }
        at += 2;
    }
    (parts, at)
}
