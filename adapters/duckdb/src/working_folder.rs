//! Keeps a query from reading a file of the working folder in place of the project's.
//!
//! DuckDB tries a relative path there before it tries its search path. The command line enters the project's folder, but
//! a program that uses the library may be anywhere.

use std::path::Path;

use alluvia_plugin_sdk::{Error, ErrorKind, Result, tokenize};

use crate::dialect::syntax;

/// Fails if `sql` reads a path that names one file from the working folder and another from `base_dir`.
pub(crate) fn check(sql: &str, base_dir: &Path) -> Result<()> {
    let Some(here) = std::env::current_dir().ok().filter(|here| here != base_dir) else {
        return Ok(());
    };
    let is_ambiguous = |path: &String| {
        let files = [&here, base_dir].map(|folder| folder.join(path).canonicalize());
        matches!(files, [Ok(one), Ok(other)] if one != other && one.is_file())
    };
    paths_read(sql).into_iter().find(is_ambiguous).map_or(Ok(()), |path| {
        let message = format!(
            "DuckDB would read {path} from the working folder, {}, and not from the project's",
            here.display()
        );
        Err(Error::new(ErrorKind::Sql, message)
            .with_hint("change to the project's folder first, or write the path in full"))
    })
}

/// The strings that stand for a table, or are arguments of a function that reads files.
fn paths_read(sql: &str) -> Vec<String> {
    let (mut paths, mut call_depth) = (Vec::new(), None);
    for [before, token] in tokenize(syntax(), sql).array_windows() {
        call_depth = call_depth.filter(|depth| token.depth > *depth);
        let reads = |name: String| name.starts_with("READ_") || name.ends_with("_SCAN");
        if token.is("(") && before.keyword().is_some_and(reads) {
            call_depth = Some(token.depth);
        } else if call_depth.is_some() || before.is_any(&["FROM", "JOIN"]) {
            let text = token.text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            paths.extend(text.map(|text| text.replace("''", "'")));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_strings_that_are_read_count_as_paths() {
        let sql = "SELECT 'a' FROM 'it''s' JOIN read_csv(['b', lower('c')]) ON x IN ('d'), parquet_scan('e')";
        assert_eq!(paths_read(sql), ["it's", "b", "c", "e"]);
    }
}
