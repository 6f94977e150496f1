//! Lists and reads the files in a project's folder, whichever encoding and line endings they were saved with.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::invalid;
use crate::{Location, Result};

pub(super) const MAX_FILE: usize = 16 << 20;

pub(super) struct Folder<'a> {
    pub root: &'a Path,
    /// The lower-case names of secret-looking variables that no file read so far mentions.
    pub unmentioned: BTreeSet<String>,
}

impl Folder<'_> {
    /// Reads a file's text, removing any byte-order mark and converting line endings to `\n`.
    pub(super) fn read(&mut self, path: &Path) -> Result<String> {
        let fail = |why: String| invalid(&Location::new(path, None), why);
        let mut bytes = Vec::new();
        std::fs::File::open(self.root.join(path))
            .and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| fail(format!("cannot read the file: {error}")))?;
        if bytes.len() > MAX_FILE {
            return Err(fail(format!("the file is larger than {} MiB", MAX_FILE >> 20)));
        }
        let text = decode(bytes).filter(|text| !text.contains('\0')).ok_or_else(|| {
            fail("the file is not text in UTF-8 or UTF-16".into()).with_hint("save it as UTF-8")
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if !self.unmentioned.is_empty() {
            let lower = text.to_lowercase();
            self.unmentioned.retain(|name| !lower.contains(name));
        }
        Ok(text)
    }

    /// The SQL and YAML files at any depth under `start`, in order, relative to the root. Hidden
    /// files are left out, and so is whatever lies in `skip`.
    pub(super) fn list(&self, start: &Path, skip: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.list_where(start, skip, &|path| FileKind::of(path).is_some())
    }

    /// As [`list`](Self::list), for the files of other kinds.
    pub(super) fn list_where(
        &self,
        start: &Path,
        skip: &[PathBuf],
        is_of_kind: &dyn Fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let top = self.root.join(start);
        let relative = |path: &Path| path.strip_prefix(self.root).unwrap_or(path).to_owned();
        let is_wanted = |entry: &DirEntry| {
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0 || !(hidden || skip.contains(&relative(entry.path())))
        };
        let mut files = Vec::new();
        if !top.is_dir() {
            return Ok(files);
        }
        for entry in WalkDir::new(&top).follow_links(true).into_iter().filter_entry(is_wanted) {
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_of_kind(entry.path()) => {
                    files.push(relative(entry.path()));
                }
                Ok(_) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(&top);
                    // A broken link or a loop matters only if it could hide a model.
                    let hidden = path
                        .file_name()
                        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                    if let Some(why) = error.io_error()
                        && !hidden
                        && (path.is_dir() || is_of_kind(path))
                    {
                        let place = Location::new(relative(path), None);
                        return Err(invalid(&place, format!("cannot read this: {why}")));
                    }
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Sql,
    Yaml,
}

impl FileKind {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "sql" => Some(Self::Sql),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

pub(super) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    // Without a byte-order mark, we recognize UTF-16 by the zero byte in its first character.
    let unit = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => u16::from_le_bytes,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
