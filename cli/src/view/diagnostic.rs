//! Formats errors and warnings for people, with the cause, the location, the statement and a hint.

use std::path::Path;

use alluvia_core::Warning;

use super::source_line;
use super::text::{BAD, FAINT, HELPFUL, PLAIN, STRONG, WARY, counted, paint, shortened};
use crate::failure::Failure;

const STATEMENT_LINES: usize = 15;
const LINE_LENGTH: usize = 240;

pub(crate) fn error(subject: Option<&str>, failure: &Failure, folder: &Path) -> String {
    let mut lines = vec![labelled(&paint(BAD, "error"), subject, &failure.message)];
    if let Some(location) = &failure.location {
        lines.push(format!("  {} {}", paint(FAINT, "-->"), paint(PLAIN, location)));
        lines.extend(source_line::read(folder, location).map(|(at, line)| numbered(at, &line)));
    }
    let quoted = line_quoted_in(&failure.message);
    let unquoted = |statement: &&String| quoted != Some(statement);
    if let Some(statement) = failure.statement.as_ref().filter(unquoted) {
        lines.push(paint(FAINT, "  in the statement:"));
        // The message's own number may be that of the file's line, so the line is found by its text.
        let focus = quoted.and_then(|quoted| {
            statement.lines().position(|line| line.contains(quoted.trim_matches('.')))
        });
        lines.extend(excerpt(statement, focus.map(|at| at + 1)));
    }
    if let Some(hint) = &failure.hint {
        lines.push(format!("  {}", labelled(&paint(HELPFUL, "hint"), None, hint)));
    }
    lines.join("\n")
}

pub(crate) fn warning(subject: Option<&str>, warning: &Warning) -> String {
    labelled(&paint(WARY, "warning"), subject, &warning.to_string())
}

/// Formats a message with its label. Later lines are indented, so that data cannot pose as a line of Alluvia's own.
fn labelled(label: &str, subject: Option<&str>, message: &str) -> String {
    let subject = subject.map(|subject| format!("{}: ", paint(STRONG, subject)));
    let lines = message.lines().filter(|line| !line.trim().is_empty());
    let lines: Vec<_> = lines.map(|line| paint(PLAIN, line)).collect();
    format!("{label}: {}{}", subject.unwrap_or_default(), lines.join("\n    "))
}

fn numbered(number: usize, line: &str) -> String {
    let line = shortened(&line.trim_end().replace('\t', "    "), LINE_LENGTH);
    format!("{} {}", paint(FAINT, format!("{number:>5} |")), paint(PLAIN, line))
}

/// Several warehouses quote the line at fault as `LINE 12: …`.
fn line_quoted_in(message: &str) -> Option<&str> {
    message.split_once("LINE ")?.1.split_once(": ")?.1.lines().next()
}

/// Shows all of a short statement. Of a long one it shows the lines around `focus`, or else the first lines.
fn excerpt(statement: &str, focus: Option<usize>) -> Vec<String> {
    let all: Vec<_> = statement.trim_end().lines().collect();
    let wanted = focus.unwrap_or(0).saturating_sub(STATEMENT_LINES / 2 + 1);
    let first = wanted.min(all.len().saturating_sub(STATEMENT_LINES));
    let shown = (1..).zip(&all).skip(first).take(STATEMENT_LINES);
    let mut lines: Vec<_> = shown.map(|(number, line)| numbered(number, line)).collect();
    if lines.len() < all.len() {
        let left_out = counted((all.len() - lines.len()) as u64, "more line");
        lines.push(paint(FAINT, format!("    … | {left_out}; --json gives the whole statement")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_statement_is_shown_around_the_line_at_fault() {
        let mut failure = Failure::usage("no such column\n\nLINE 60: c60,");
        failure.statement = Some((1..=99).map(|n| format!("c{n},\n")).collect());
        let shown = anstream::adapter::strip_str(&error(None, &failure, ".".as_ref())).to_string();
        assert!(shown.contains("   53 | c53,") && shown.contains("   67 | c67,"), "{shown}");
        assert!(!shown.contains("c52") && shown.contains("84 more lines"), "{shown}");
    }
}
