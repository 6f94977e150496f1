//! Gives a warehouse's error the line of the user's file. The warehouse counts the lines of the statement that it was
//! sent, which has neither the keys above the SQL nor the blocks that its template left out.

use std::ops::Range;

use super::Task;
use crate::project::PartitionSource;
use crate::template::Template;
use crate::{Error, Location};

/// What stands before and after the line's number in a message of DuckDB's, and in one of the Postgres adapter's.
const NUMBERED: [(&str, &str); 2] = [("\nLINE ", ": "), (" (line ", ")")];

/// The place in a statement that a message blames.
struct Blamed {
    /// Where the message has the line's number.
    number: Range<usize>,
    /// Where the message has the spaces before a caret that points into its quotation of the line.
    indent: Option<usize>,
    /// The bytes of the statement: the line, or the one that the caret points at.
    part: Range<usize>,
}

impl Blamed {
    fn read(message: &str, statement: &str) -> Option<Self> {
        let (number, rest) = NUMBERED.iter().find_map(|(before, after)| {
            let start = message.find(before)? + before.len();
            let (digits, rest) = message[start..].split_once(after)?;
            Some((start..start + digits.len(), rest))
        })?;
        let above = message[number.clone()].parse::<usize>().ok()?.checked_sub(1)?;
        let start: usize = statement.split_inclusive('\n').take(above).map(str::len).sum();
        let line = statement[start..].lines().next()?;

        let caret = rest.split_once('\n').and_then(|(quoted, below)| {
            let spaces = below.find(|c| c != ' ').filter(|at| below[*at..].starts_with('^'))?;
            Some((quoted, spaces.checked_sub("LINE : ".len() + number.len())?, below))
        });
        // A long line is quoted in part, with dots where it is cut.
        let exact = caret.and_then(|(quoted, column, _)| {
            let whole = quoted.strip_prefix("...").unwrap_or(quoted);
            let (within, _) =
                whole.char_indices().nth(column.checked_sub(quoted.len() - whole.len())?)?;
            Some(start + line.find(whole.trim_end_matches("..."))? + within)
        });
        Some(Self {
            number,
            indent: caret.map(|(.., below)| message.len() - below.len()),
            part: exact.map_or(start..start + line.len(), |at| at..at + 1),
        })
    }

    /// The message with another line's number, and its caret still under the same word.
    fn renumbered(&self, message: &str, line: usize) -> String {
        let (mut message, digits) = (message.to_owned(), line.to_string());
        if let Some(at) = self.indent {
            message.replace_range(at..at + self.number.len(), &" ".repeat(digits.len()));
        }
        message.replace_range(self.number.clone(), &digits);
        message
    }
}

impl Task<'_> {
    /// Moves an error to the line that it blames, if that can be traced to one of the model's templates. The error's
    /// secrets must be hidden already.
    pub(super) fn at_blamed_line(&self, error: Error) -> Error {
        let traced = error.statement().and_then(|statement| {
            let blamed = Blamed::read(error.message(), statement)?;
            let is_suspect =
                |it: &&Template| error.location().is_none_or(|known| known == it.location());
            let place = (self.templates().filter(is_suspect))
                .find_map(|it| self.trace(it, statement, blamed.part.clone()))?;
            Some((blamed.renumbered(error.message(), place.line?), place))
        });
        match traced {
            Some((message, place)) => error.restated(message, place),
            None => error,
        }
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        let model = self.model;
        let list = model.partitions.iter().filter_map(|partitions| match &partitions.source {
            PartitionSource::Sql { sql, .. } => Some(sql),
            PartitionSource::Glob(_) => None,
        });
        let hooks = model.hooks().map(|hook| &hook.sql);
        let state = model.state_query().map(|query| &query.sql);
        [&model.sql].into_iter().chain(list).chain(state).chain(hooks)
    }

    fn trace(&self, template: &Template, statement: &str, part: Range<usize>) -> Option<Location> {
        let (origin, Location { path, line }) =
            (template.origin_of(statement, part)?, template.location());
        let file = std::fs::read_to_string(self.project.root().join(path)).ok()?;
        let [first, last] = [origin.start(), origin.end()]
            .map(|at| line_in_file(&file, (*line)?, template.text(), *at));
        let line = first.filter(|_| first == last)?;
        // The line is shown beside the error, so one that holds a secret is not named.
        let shown = self.project.secrets.hide(&file);
        (shown.lines().nth(line - 1) == file.lines().nth(line - 1))
            .then(|| Location::new(path, Some(line)))
    }
}

/// The line of `file` that has the byte `at` of a text which begins on or after the line `first`.
///
/// YAML may have folded the text's lines or undone its quoting, so its marks are looked for in turn, whatever lies between.
fn line_in_file(file: &str, first: usize, text: &str, at: usize) -> Option<usize> {
    let lines = (1..).zip(file.lines()).skip(first.saturating_sub(1));
    let mut marks = lines.flat_map(|(number, line)| line.chars().map(move |mark| (number, mark)));
    let wanted = text.char_indices().take_while(|(offset, _)| *offset <= at);
    let mut wanted = wanted.map(|(_, mark)| mark).filter(|mark| !mark.is_whitespace());
    wanted.try_fold(first, |_, mark| Some(marks.find(|(_, own)| *own == mark)?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caret_names_one_byte_and_stays_under_it_when_the_number_grows() {
        let message = "no such column\n\nLINE 2: ...b, nope, c...\n              ^^^^";
        let statement = "SELECT\na, b, nope, c, d";
        let blamed = Blamed::read(message, statement).unwrap();
        assert_eq!(&statement[blamed.part.start..], "nope, c, d");
        assert_eq!(
            blamed.renumbered(message, 12),
            "no such column\n\nLINE 12: ...b, nope, c...\n               ^^^^"
        );
    }

    #[test]
    fn a_line_that_the_statement_lacks_is_not_blamed() {
        for message in ["bad (line 9)", "bad (line 0)", "bad (line é)", "bad\nLINE "] {
            assert!(Blamed::read(message, "SELECT\n1").is_none(), "{message}");
        }
    }
}
