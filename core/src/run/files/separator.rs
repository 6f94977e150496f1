//! Works out which character separates a CSV file's values.
//!
//! We do not use DuckDB's sniffer, because it breaks ties silently, and so splits `A;1,50` at the comma.

use super::records::Expected;
use crate::run::contract::excerpt;
use crate::{Error, Result};

const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];

/// Finds the separator that gives the file's first `lines` the same number of cells. If two do, the file's name or the
/// expected column names must decide between them, or else it fails.
pub(super) fn find(
    lines: &[String],
    quote: Option<char>,
    uri: &str,
    expected: &Expected,
) -> Result<char> {
    let lines = lines.iter().filter(|line| !line.trim().is_empty());
    let lines: Vec<_> = lines.map(String::as_str).collect();
    let Some(&first) = lines.first() else { return Ok(',') };
    let count = |line: &str, mark: char| {
        let unquoted = line.split(|c| Some(c) == quote).step_by(2);
        let is_open = quote.is_some_and(|quote| line.matches(quote).count() % 2 == 1);
        match is_open {
            true => line.matches(mark).count(),
            false => unquoted.map(|part| part.matches(mark).count()).sum(),
        }
    };
    let fitting =
        |mark: char| lines.iter().filter(|line| count(line, mark) == count(first, mark)).count();
    let mut marks: Vec<_> = SEPARATORS.into_iter().filter(|mark| count(first, *mark) > 0).collect();
    let best = marks.iter().map(|mark| fitting(*mark)).max().unwrap_or(0);
    // Near ties stay in, so that one bad row among many does not decide.
    marks.retain(|mark| fitting(*mark) * 10 >= best * 9);
    if best * 2 < lines.len() || best <= 1 {
        // The first line may be a title, so we choose a separator that at least half of the lines contain.
        let is_common = |mark: &char| {
            lines.iter().filter(|line| count(line, *mark) > 0).count() * 2 >= lines.len()
        };
        let common = marks.iter().copied().chain(SEPARATORS).find(is_common);
        return Ok(common.or(marks.first().copied()).unwrap_or(','));
    }
    let named =
        |mark: char| expected.count_named(first.split(mark).map(|it| it.trim_matches([' ', '"'])));
    let most = marks.iter().map(|mark| named(*mark)).max().unwrap_or(0);
    marks.retain(|mark| named(*mark) == most);
    match marks[..] {
        ['\t', ..] if uri.to_lowercase().contains(".tsv") => Ok('\t'),
        [one, other, ..] => {
            let (one, other) = (one.to_string(), other.to_string());
            let message = format!(
                "both {one:?} and {other:?} could be the separator, as in {}",
                excerpt(lines.get(1).unwrap_or(&first))
            );
            Err(Error::data(message)
                .with_hint(format!("name it under `files`, as in `delim: {one:?}`")))
        }
        _ => Ok(marks.first().copied().unwrap_or(',')),
    }
}
