//! Makes a project of one mirror, for a copy that needs no files.

use std::collections::BTreeMap;
use std::path::Path;

use crate::connect::Secrets;
use crate::host::driver_of_url;

use crate::plan::decide::DEFAULT_TARGET;
use crate::project::{
    ConnectorConfig, Files, LoadOptions, Mirror, TableOptions, TablePattern, file_database,
    find_root,
};
use crate::{Error, Location, OpenOptions, Project, Result};

/// A copy of a database's tables. It has no `Debug`, since a URL may hold a password.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct CopyOptions {
    /// A URL, the path of a DuckDB file, or the name of a connector of the project.
    pub source: String,
    /// The same, for where the tables go.
    pub destination: String,
    /// Patterns of the tables to copy; all in the source's default schema if empty.
    pub tables: Vec<String>,
    /// Patterns of the tables to leave out.
    pub exclude: Vec<String>,
    /// Columns that are never copied, each as a pattern of tables, a dot and its name.
    pub exclude_columns: Vec<String>,
    /// Columns that are copied as text, named in the same way.
    pub text_columns: Vec<String>,
    /// The schema that the tables go to; the destination's default if none.
    pub schema: Option<String>,
    /// Whether changes come from the source's log, as with `sync: log`, and not from a scan.
    pub follows_log: bool,
}

/// One side of a copy.
enum Side {
    Connector(String),
    /// The name of its database, and its settings.
    Given(String, Box<ConnectorConfig>),
}

impl Side {
    /// No error quotes `text`, unless it is plainly not a connection string.
    fn parse(text: &str, read_only: bool, options: &OpenOptions) -> Result<Self> {
        let given = |name: &str, driver: &str, key: &str, value: &str| {
            let keys = [(key.to_owned(), value.into())].into_iter().collect();
            let (driver, location, from_environment) = (driver.to_owned(), None, Vec::new());
            let name = if name.is_empty() { driver.clone() } else { name.to_owned() };
            Ok(Self::Given(
                name,
                Box::new(ConnectorConfig {
                    driver,
                    keys,
                    read_only,
                    writers: None,
                    location,
                    from_environment,
                }),
            ))
        };
        let is_scheme =
            |scheme: &&str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        if let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
        {
            let place =
                rest.rsplit('@').next().unwrap_or_default().split('?').next().unwrap_or_default();
            let is_plain =
                |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            let database = place.split('/').nth(1).filter(is_plain).unwrap_or_default();
            return given(
                database,
                &driver_of_url(&scheme.to_lowercase(), &options.adapter_paths)?,
                "dsn",
                text,
            );
        }
        let is_file = text.ends_with(".duckdb")
            && !text.contains("://")
            && !text.to_lowercase().contains("password");
        if text.is_empty()
            || (text.contains(['=', '@', ':']) && !is_file && !Path::new(text).exists())
        {
            return Err(Error::usage(
                "a side of a copy must be a URL, a DuckDB file's path or a connector's name",
            )
            .with_hint("write a URL as postgres://USER:PASSWORD@HOST:PORT/DATABASE"));
        }
        if !text.contains(['.', '/']) && !Path::new(text).is_file() {
            return Ok(Self::Connector(text.to_owned()));
        }
        if [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"]
            .iter()
            .any(|end| text.to_lowercase().ends_with(end))
        {
            let hint =
                "load such a file with a model that has `files`, or write one with `alluvia query`";
            return Err(Error::usage(format!("{text} is not a database")).with_hint(hint));
        }
        let path = std::path::absolute(text)
            .map_err(|error| Error::usage(format!("cannot find {text}: {error}")))?;
        let (driver, key) = file_database();
        given(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            driver,
            key,
            &path.to_string_lossy(),
        )
    }
}

impl Project {
    /// A project whose only model is a mirror of one database in another. [`run`](Self::run) makes the copy or brings it
    /// up to date. The mirror and the project are named after the source's database or connector.
    ///
    /// Only a connector's name needs a project at or above `dir`. A relative path starts at the working folder.
    pub fn for_copy(
        dir: impl AsRef<Path>,
        copy: &CopyOptions,
        options: OpenOptions,
    ) -> Result<Self> {
        let source = Side::parse(&copy.source, !copy.follows_log, &options)?;
        let sides =
            [("source", source), ("destination", Side::parse(&copy.destination, false, &options)?)];
        let (secrets, mut files) = (Secrets::default(), Files::default());
        (files.root, files.target) =
            (std::env::current_dir().unwrap_or_default(), DEFAULT_TARGET.to_owned());
        let (mut connectors, mut given) = (Vec::new(), BTreeMap::new());
        let (Side::Connector(name) | Side::Given(name, _)) = &sides[0].1;
        let mut mirror = Mirror::new(name);
        for (role, side) in sides {
            connectors.push(match side {
                Side::Given(_, config) => {
                    given.entry(role.to_owned()).insert_entry(*config).key().clone()
                }
                Side::Connector(name) => {
                    files = project_with(&name, dir.as_ref(), &options)
                        .map_err(|error| secrets.hide_in(error))?;
                    name
                }
            });
        }
        let patterns = |texts: &[String]| -> Result<Vec<_>> {
            let invalid = |text| Error::usage(format!("`{text}` must be {}", TablePattern::FORM));
            texts
                .iter()
                .flat_map(|list| list.split(','))
                .map(|text| TablePattern::parse(text).ok_or_else(|| invalid(text)))
                .collect()
        };
        if !copy.tables.is_empty() {
            mirror.tables = patterns(&copy.tables)?;
        }
        (mirror.exclude, mirror.follows_log, mirror.is_copy) =
            (patterns(&copy.exclude)?, copy.follows_log, true);
        for (list, as_text) in [(&copy.exclude_columns, false), (&copy.text_columns, true)] {
            for text in list.iter().flat_map(|list| list.split(',')) {
                let parts = text
                    .rsplit_once('.')
                    .and_then(|(table, column)| Some((TablePattern::parse(table)?, column)));
                let (pattern, column) = parts.ok_or_else(|| {
                    Error::usage(format!("`{text}` must be TABLE.COLUMN or SCHEMA.TABLE.COLUMN"))
                })?;
                let mut options = TableOptions::default();
                (if as_text { &mut options.text_columns } else { &mut options.exclude_columns })
                    .push(column.into());
                mirror.options.push((pattern, options));
            }
        }
        let mut model = mirror.into_model(&connectors[0], &connectors[1], Location::nowhere());
        model.schema = copy.schema.as_deref().map(Into::into);
        files.reduce_to(model, given);
        Self::of(files, options, secrets)
    }
}

/// The files of the project that declares a connector.
fn project_with(name: &str, dir: &Path, options: &OpenOptions) -> Result<Files> {
    let unknown = |place: &str| {
        Error::usage(format!("\"{name}\" is no URL, no file, and no connector {place}"))
            .with_hint(format!("for a new DuckDB file, write {name}.duckdb"))
    };
    let root = find_root(dir).map_err(|_| unknown("since there is no project here"))?;
    let files = Files::load(&root, &LoadOptions::from(options))?;
    if files.connector_names().iter().any(|own| own == name) {
        Ok(files)
    } else {
        Err(unknown("of the project"))
    }
}
