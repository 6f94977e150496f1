//! Reads the `dbt_project.yml` of the root project and of each installed package, and lists their files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde_json::Value as Json;

use super::profile::read_yaml;
use super::{
    PROJECT_FILE, config, dependencies, entries, flag, items, object, rendered, text, texts,
};
use crate::project::folder::Folder;
use crate::project::invalid;
use crate::project::keys::is_among;
use crate::template::dbt::{Dialect, Macros, Settings, blocks, docs};
use crate::{Location, Result, Warning};

/// The kinds of folder, each with its key, its key before dbt 1.0, and its default.
const FOLDERS: [[&str; 3]; 6] = [
    ["model-paths", "source-paths", "models"],
    ["seed-paths", "data-paths", "seeds"],
    ["snapshot-paths", "", "snapshots"],
    ["analysis-paths", "", "analyses"],
    ["macro-paths", "", "macros"],
    ["test-paths", "", "tests"],
];

pub(super) struct Package {
    pub name: String,
    /// Its folder, from the root project's.
    pub folder: PathBuf,
    pub settings: Json,
    ignored: GlobSet,
}

/// A file of a package.
#[derive(Clone)]
pub(super) struct File {
    /// Its path from the root project's folder.
    pub path: PathBuf,
    /// Its path from its package's folder.
    pub in_package: PathBuf,
    /// Its path from the folder in which it was looked for, such as `models`.
    pub in_folder: PathBuf,
}

impl File {
    pub(super) fn location(&self) -> Location {
        Location::new(&self.path, None)
    }

    pub(super) fn has_extension(&self, extension: &str) -> bool {
        self.path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }
}

impl Package {
    /// The root project, and then its packages by name.
    pub(super) fn read_all(folder: &mut Folder<'_>, dialect: &Dialect) -> Result<Vec<Self>> {
        let mut all = vec![Self::read(folder, PathBuf::new(), dialect)?];
        let installed = dependencies::install_path(&all[0].settings);
        let found = std::fs::read_dir(folder.root.join(&installed)).into_iter().flatten().flatten();
        let found = found.filter(|entry| entry.path().join(PROJECT_FILE).is_file());
        for path in found.map(|entry| installed.join(entry.file_name())).collect::<Vec<_>>() {
            all.push(Self::read(folder, path, dialect)?);
        }
        all[1..].sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = (1..all.len())
            .find(|at| all[*at].name == all[at - 1].name || all[*at].name == all[0].name)
        {
            let why = format!("two packages are named `{}`", all[pair].name);
            return Err(invalid(&all[pair].location(), why).with_hint("run `alluvia deps` again"));
        }
        if let Some((location, declared)) = dependencies::declared(folder, dialect)?
            && declared.packages.len() > all.len() - 1
        {
            let why = format!(
                "{} of the {} packages are installed in {}",
                all.len() - 1,
                declared.packages.len(),
                installed.display()
            );
            return Err(invalid(&location, why).with_hint("run `alluvia deps`"));
        }
        Ok(all)
    }

    fn read(folder: &mut Folder<'_>, path: PathBuf, dialect: &Dialect) -> Result<Self> {
        let file = read_yaml(folder, path.join(PROJECT_FILE))?;
        let verbatim =
            [&config::HOOKS[..], &["vars", "on-run-start", "on-run-end", "query-comment"]].concat();
        let settings = rendered(&file, dialect, None, &verbatim)?;
        let name =
            text(&settings["name"]).ok_or_else(|| file.invalid("the project has no `name`"))?;
        let ignored = ignored(folder, &path.join(".dbtignore"))?;
        Ok(Self { name, folder: path, settings, ignored })
    }

    pub(super) fn location(&self) -> Location {
        Location::new(self.folder.join(PROJECT_FILE), None)
    }

    /// The folders of one kind, which is known by its default, such as `models`.
    fn folders(&self, kind: &str) -> Vec<String> {
        let keys = FOLDERS.iter().filter(|row| row[2] == kind).flat_map(|row| &row[..2]);
        keys.filter_map(|key| self.settings.get(*key))
            .map(texts)
            .next()
            .unwrap_or_else(|| vec![kind.to_owned()])
    }

    /// The files with one of these extensions in the folders of one kind.
    pub(super) fn files(
        &self,
        folder: &Folder<'_>,
        kind: &str,
        extensions: &[&str],
    ) -> Result<Vec<File>> {
        self.files_in(folder, self.folders(kind), extensions)
    }

    /// As [`files`](Self::files), in the folders of every kind.
    pub(super) fn files_anywhere(
        &self,
        folder: &Folder<'_>,
        extensions: &[&str],
    ) -> Result<Vec<File>> {
        let folders = FOLDERS
            .iter()
            .flat_map(|row| self.folders(row[2]))
            .chain(texts(&self.settings["docs-paths"]));
        self.files_in(folder, folders.collect(), extensions)
    }

    fn files_in(
        &self,
        folder: &Folder<'_>,
        starts: Vec<String>,
        extensions: &[&str],
    ) -> Result<Vec<File>> {
        let is_wanted = |path: &Path| {
            path.extension()
                .is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
        };
        let mut found = Vec::new();
        for start in starts {
            let start = self.folder.join(start.trim_start_matches("./"));
            for path in folder.list_where(&start, &[], &is_wanted)? {
                let [in_package, in_folder] = [&self.folder, &start]
                    .map(|it| path.strip_prefix(it).unwrap_or(&path).to_owned());
                found.extend((!self.ignored.is_match(&in_package)).then_some(File {
                    path,
                    in_package,
                    in_folder,
                }));
            }
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    pub(super) fn add_macros(
        &self,
        folder: &mut Folder<'_>,
        macros: &mut Macros,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let generic = self
            .files(folder, "tests", &["sql"])?
            .into_iter()
            .filter(|it| it.in_folder.starts_with("generic"));
        macros.add_blocks(&self.name, &[])?;
        for file in self.files(folder, "macros", &["sql"])?.into_iter().chain(generic) {
            let text = folder.read(&file.path)?;
            let found = blocks(&text, &file.location())?;
            macros.add_blocks(&self.name, &found)?;
            let is_root = self.folder.as_os_str().is_empty();
            for block in
                found.iter().filter(|block| is_root && replaces_a_step(block.kind, block.name))
            {
                let why = format!(
                    "the {} `{}` is not used, since Alluvia writes tables in its own way",
                    block.kind, block.name
                );
                warnings.push(Warning::new(why, Some(block.location.clone())));
            }
        }
        Ok(())
    }
}

/// Whether a block would change how dbt writes a table.
fn replaces_a_step(kind: &str, name: &str) -> bool {
    const MACROS: &str = "create_table_as get_create_table_as_sql create_view_as get_create_view_as_sql get_merge_sql \
        get_delete_insert_merge_sql get_insert_overwrite_merge_sql get_incremental_default_sql get_incremental_append_sql \
        get_incremental_merge_sql get_incremental_delete_insert_sql snapshot_merge_sql snapshot_staging_table \
        build_snapshot_table create_csv_table load_csv_rows get_test_sql";
    match kind {
        "materialization" => is_among(name, "view table incremental snapshot seed test unit"),
        _ => is_among(name.rsplit("__").next().unwrap_or(name), MACROS),
    }
}

/// The patterns of a `.dbtignore`, which are those of git.
fn ignored(folder: &mut Folder<'_>, path: &Path) -> Result<GlobSet> {
    let text = if folder.root.join(path).is_file() { folder.read(path)? } else { String::new() };
    let refuse = |why: String| invalid(&Location::new(path, None), why);
    let mut set = GlobSet::builder();
    for line in
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if line.starts_with('!') {
            return Err(refuse(format!("a pattern that starts with `!` is not supported: {line}")));
        }
        let anywhere = if line.trim_end_matches('/').contains('/') { "" } else { "**/" };
        for below in ["", "/**"] {
            let pattern = format!("{anywhere}{}{below}", line.trim_matches('/'));
            set.add(
                GlobBuilder::new(&pattern)
                    .literal_separator(true)
                    .build()
                    .map_err(|why| refuse(why.to_string()))?,
            );
        }
    }
    set.build().map_err(|why| refuse(why.to_string()))
}

/// Gives templates the packages' variables and docs, and the root project's `dispatch` and `quoting`.
pub(super) fn add_settings(
    packages: &[Package],
    folder: &mut Folder<'_>,
    settings: &mut Settings,
) -> Result<()> {
    let root = &packages[0].settings;
    for package in packages.iter().rev() {
        let mut variables = serde_json::Map::new();
        for declared in [&package.settings["vars"], &root["vars"]] {
            variables.extend(object(declared));
            variables.extend(object(&declared[&package.name]));
        }
        settings.variables.insert(package.name.clone(), variables);
        for file in package.files_anywhere(folder, &["md"])? {
            // Docs decide no row, so a file that is not text is passed over.
            let text = folder.read(&file.path).unwrap_or_default();
            settings.docs.extend(
                docs(&text).into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())),
            );
        }
    }
    let orders = items(&root["dispatch"]).iter();
    settings.search_orders = orders
        .filter_map(|it| Some((text(&it["macro_namespace"])?, texts(&it["search_order"]))))
        .collect();
    settings.quoting =
        ["database", "schema", "identifier"].map(|part| flag(&root["quoting"][part]));
    for (name, value) in entries(&root["flags"]) {
        settings.flags.entry(name).or_insert_with(|| value.clone());
    }
    Ok(())
}
