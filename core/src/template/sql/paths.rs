//! Finds the constants that DuckDB takes as paths of files.

use std::collections::HashSet;

use super::tables::table_positions;
use super::{Kind, Tokens};

/// Where each constant starts that stands in a table's place, or anywhere in the first argument
/// of a function that reads files.
pub(in crate::template) fn path_starts(sql: &str) -> HashSet<usize> {
    let tokens = Tokens::new(sql);
    let mut paths = table_positions(&tokens);
    for call in (0..tokens.0.len()).filter(|at| reads_files(&tokens, *at)) {
        let mut depth = 0;
        for at in call + 2..tokens.0.len() {
            match depth {
                _ if tokens.is(at, "( [ {") => depth += 1,
                0 if tokens.is(at, ", )") => break,
                _ if tokens.is(at, ") ] }") => depth -= 1,
                _ => paths.push(at),
            }
        }
    }
    let quoted = paths.into_iter().map(|at| &tokens.0[at]);
    let quoted = quoted.filter(|token| matches!(token.kind, Kind::Constant | Kind::QuotedName));
    quoted.map(|token| token.range.start).collect()
}

fn reads_files(tokens: &Tokens<'_>, at: usize) -> bool {
    let name = tokens.0[at].text.trim_matches('"').to_ascii_lowercase();
    let is_reader = name.starts_with("read_")
        || name.starts_with("parquet_")
        || matches!(name.as_str(), "glob" | "sniff_csv");
    is_reader && tokens.is_name(at) && tokens.is(at + 1, "(")
}
