//! No module of the core imports from a layer above its own, in the order of `docs/architecture.md`.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::workspace;

/// Each module's row in the manual's table of layers, which starts with the lowest.
fn layers() -> HashMap<String, usize> {
    let page = fs::read_to_string(workspace().join("docs/architecture.md")).unwrap();
    let table = page.split_once("| Layer |").unwrap().1.lines().skip(2);
    let cells = table.map_while(|row| row.split('|').nth(1));
    let names = cells.enumerate().flat_map(|(layer, cell)| {
        let names = cell.split('`').skip(1).step_by(2);
        names.map(move |name| (name.trim_end_matches(['/']).replace(".rs", ""), layer))
    });
    names.collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first part of each path in `code` that starts with `root`, such as `crate::`.
fn named<'c>(code: &'c str, root: &str) -> Vec<&'c str> {
    let first_parts = |rest: &'c str| match rest.strip_prefix('{') {
        Some(group) => {
            group.split_once(';').unwrap().0.split(',').filter_map(|it| words(it).next()).collect()
        }
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(root).skip(1).flat_map(first_parts).collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(folder) => folder.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn no_import_in_the_core_goes_upward() {
    let (layers, root) = (layers(), workspace().join("core/src"));
    // What `lib.rs` exports counts as the module that it comes from.
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let exports = lib.split("\npub use ").skip(1).map(|rest| rest.split_once(';').unwrap().0);
    let exports = exports.filter_map(|export| export.split_once("::"));
    let homes: HashMap<_, _> =
        exports.flat_map(|(home, names)| words(names).map(move |it| (it, home))).collect();
    assert_eq!(homes["Project"], "open");

    let (mut upward, mut imports) = (Vec::new(), 0);
    for file in files(&root).iter().filter(|file| !file.ends_with("lib.rs")) {
        let path = file.strip_prefix(&root).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().replace(".rs", "");
        let own = *layers.get(&module).unwrap_or_else(|| panic!("{module} is in no layer"));
        let text = fs::read_to_string(file).unwrap();
        let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for name in named(&code, "crate::") {
            let home = homes.get(name).copied().unwrap_or(name);
            imports += 1;
            if layers.get(home).is_some_and(|layer| *layer > own) {
                upward.push(format!("{} imports {name} from {home}", path.display()));
            }
        }
    }
    assert!(imports > 500, "only {imports} imports were found");
    assert_eq!(upward, [""; 0]);
}
