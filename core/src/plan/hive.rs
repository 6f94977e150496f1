//! Names the files of an export in Hive's layout, which has a folder `name=value` for each key of a partition.

use alluvia_abi::Value;

use super::built::digest;

/// The name of every file. It stays the same, so that a partition is replaced in one step.
const FILE: &str = "alluvia.parquet";

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The most bytes in a name on the usual file systems.
const LONGEST_NAME: usize = 255;

/// A file's path below the folder of its export.
pub(crate) struct HivePath {
    pub path: String,
    /// Whether a value was too long for a folder's name, which then ends in its digest.
    pub is_shortened: bool,
}

impl HivePath {
    pub(crate) fn of<'a>(keys: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let (mut path, mut is_shortened) = (String::new(), false);
        for (name, value) in keys {
            let text = value.to_string();
            // The text NULL must not be read as a NULL.
            let looks_null = [NULL, "NULL"].iter().any(|it| it.eq_ignore_ascii_case(&text));
            let pieces = match value {
                Value::Null => vec![NULL.to_owned()],
                _ => escaped(&text, looks_null),
            };
            let mut folder = escaped(name, false).concat() + "=";
            if folder.len() + pieces.iter().map(String::len).sum::<usize>() <= LONGEST_NAME {
                folder.extend(pieces);
            } else {
                let end = format!("~{}", digest([&text]));
                for piece in pieces {
                    if folder.len() + piece.len() + end.len() > LONGEST_NAME {
                        break;
                    }
                    folder += &piece;
                }
                (folder, is_shortened) = (folder + &end, true);
            }
            path += &(folder + "/");
        }
        Self { path: path + FILE, is_shortened }
    }
}

/// Whether an export may have written the file with this path.
pub(crate) fn is_own(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    parts.next() == Some(FILE) && parts.all(is_partition_folder)
}

pub(crate) fn is_partition_folder(name: &str) -> bool {
    name.contains('=')
}

/// Each character, as itself if it is harmless in a path, a glob and a URL. Some systems drop a dot that ends a name.
fn escaped(text: &str, escapes_first: bool) -> Vec<String> {
    let piece = |(at, c): (usize, char)| {
        let is_plain = c.is_alphanumeric() || "-_".contains(c) || (c == '.' && at + 1 < text.len());
        match is_plain && !(escapes_first && at == 0) {
            true => c.to_string(),
            false => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
        }
    };
    text.char_indices().map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(value: impl Into<Value>) -> String {
        let path = HivePath::of([("k", value.into())]).path;
        assert!(is_own(&path) && path.matches('/').count() == 1, "{path}");
        path.split('/').next().unwrap().to_owned()
    }

    #[test]
    fn no_value_leaves_its_folder_or_passes_for_another() {
        assert_eq!(folder("../a/b"), "k=..%2Fa%2Fb");
        assert_eq!(folder("a=b c%\\*"), "k=a%3Db%20c%25%5C%2A");
        assert_eq!(folder(""), "k=");
        assert_eq!(folder("東京é."), "k=東京é%2E");
        assert_eq!(folder(Value::Null), "k=__HIVE_DEFAULT_PARTITION__");
        assert_eq!(folder("null"), "k=%6Eull");
        assert_eq!(folder(NULL), "k=%5F_HIVE_DEFAULT_PARTITION__");
    }

    #[test]
    fn long_values_fit_in_a_name_and_stay_apart() {
        let [one, other] = ["1", "2"].map(|end| folder("é/".repeat(200) + end));
        assert!(one != other && one.len() <= LONGEST_NAME, "{one}");
        assert_eq!(folder("x".repeat(253)).len(), LONGEST_NAME);
    }

    #[test]
    fn only_our_name_below_partition_folders_is_ours() {
        assert!(is_own("alluvia.parquet") && is_own("a=1/b=/alluvia.parquet"));
        assert!(!is_own("a=1/data.parquet") && !is_own("old/a=1/alluvia.parquet"));
    }
}
