//! Reads a connector's keys, and works out which database they name.

use std::path::{Component, Path, PathBuf};

use alluvia_plugin_sdk::serde_json::Value as Json;
use alluvia_plugin_sdk::{ConfigKey, Identifier, Keys, Result, SpanKind};

use crate::dialect::{quoted, syntax};
use crate::motherduck::{self, Login};
use crate::publish::{PublishedCopy, link_to};
use crate::statement::begins_with;
use crate::storage_version;

const DEFAULT_FILE: &str = "warehouse.duckdb";

pub(crate) fn keys() -> Vec<ConfigKey> {
    vec![
        ConfigKey::new("path", "the database file, `:memory:` or `md:NAME`"),
        ConfigKey::new("schema", "where tables go; `main` by default"),
        ConfigKey::new("mode", "`readwrite`, or `read` to refuse every write"),
        ConfigKey::new("publish", "where to keep a copy that other programs can hold open"),
        ConfigKey::secret("init_sql", "statements to run when the database is opened"),
        ConfigKey::secret("attach", "a database to attach; without `path`, tables go there"),
        ConfigKey::new("memory_limit_gb", "the memory beyond which DuckDB spills to disk"),
        ConfigKey::new("cpu", "how many threads DuckDB uses"),
        ConfigKey::new("storage_version", "the oldest DuckDB that can open the file"),
        ConfigKey::secret("token", "the MotherDuck token, for an `md:` path"),
        ConfigKey::secret("motherduck_token", "another name for `token`"),
        ConfigKey::new("auto_install_extensions", "whether DuckDB downloads extensions it needs"),
    ]
}

pub(crate) enum Location {
    File(PathBuf),
    /// `:memory:`, perhaps with a name after it.
    Memory(String),
    /// A database that an extension reaches, such as `md:shop`.
    Remote(String),
    /// The database that the `attach` key adds to an instance in memory.
    Attached,
}

pub(crate) struct Config {
    pub(crate) location: Location,
    pub(crate) schema: Identifier,
    pub(crate) read_only: bool,
    pub(crate) base_dir: PathBuf,
    pub(crate) init_sql: Vec<String>,
    /// A whole `ATTACH` statement.
    pub(crate) attach: Option<String>,
    /// The format that the file must have at least, if any.
    pub(crate) storage_version: Option<&'static str>,
    /// DuckDB's own settings, by name.
    pub(crate) options: Vec<(&'static str, String)>,
    /// How it signs in to MotherDuck, if it names a database there at all.
    pub(crate) motherduck: Option<Login>,
    /// Whether that database is the one in which tables go.
    pub(crate) is_on_motherduck: bool,
    pub(crate) published: Option<PublishedCopy>,
}

impl Config {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let base_dir = std::path::absolute(keys.base_dir()).unwrap_or(keys.base_dir().to_owned());
        let read_mode = match keys.text("mode")?.map(|mode| mode.trim().to_lowercase()).as_deref() {
            None | Some("readwrite") => false,
            Some("read") => true,
            Some(_) => return Err(Keys::invalid("mode", "`read` or `readwrite`")),
        };
        let read_only = keys.read_only() || read_mode;
        let attach = keys.text("attach")?.map(|attach| {
            let whole = begins_with(&attach, "ATTACH");
            let sql = anchored(&if whole { attach } else { format!("ATTACH {attach}") }, &base_dir);
            if read_only { attached_read_only(&sql) } else { sql }
        });
        let (mut path, mut init_sql) = (keys.text("path")?, init_sql(keys, &base_dir)?);
        let motherduck = Login::arrange(keys, path.as_mut(), &mut init_sql, attach.as_deref())?;
        let is_on_motherduck = match &path {
            Some(path) => motherduck::is_path(path),
            None => attach.as_deref().and_then(motherduck::attached_by).is_some(),
        };
        let location = match (path, keys.path("path")?) {
            (Some(path), _) if path.starts_with(":memory:") => Location::Memory(path),
            (Some(path), _) if is_remote(&path) => Location::Remote(path),
            // A link is followed once, since that of a published copy may change at any time.
            (_, Some(path)) => Location::File(canonical(&path)),
            _ if attach.is_some() => Location::Attached,
            _ => Location::File(canonical(&base_dir.join(DEFAULT_FILE))),
        };
        Ok(Self {
            published: PublishedCopy::read(keys, &location)?.filter(|_| !read_only),
            location,
            schema: keys.text("schema")?.as_deref().unwrap_or("main").into(),
            read_only,
            init_sql,
            attach,
            storage_version: storage_version(keys)?,
            options: options(keys)?,
            motherduck,
            is_on_motherduck,
            base_dir,
        })
    }

    /// The path that DuckDB is asked to open. It may hold a secret.
    pub(crate) fn path(&self) -> String {
        match &self.location {
            Location::File(path) => path.to_string_lossy().into_owned(),
            Location::Remote(path) => path.clone(),
            Location::Memory(_) | Location::Attached => ":memory:".to_owned(),
        }
    }

    /// A text that is equal for connectors that share an instance. It may hold a secret.
    pub(crate) fn identity(&self) -> String {
        match &self.location {
            // All of a run's connections read the published copy that its first one found.
            Location::File(path) => link_to(path).as_ref().unwrap_or(path).display().to_string(),
            Location::Memory(name) => format!("{name} in {}", self.base_dir.display()),
            Location::Remote(path) if self.is_on_motherduck => path.clone(),
            Location::Remote(path) => format!("{path} {:?}", self.options),
            Location::Attached => self.attach.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn exclusive(&self) -> Option<String> {
        matches!(self.location, Location::File(_) | Location::Memory(_)).then(|| self.identity())
    }

    /// The name that DuckDB will give the database, for SQL that is rendered without opening it.
    pub(crate) fn likely_catalog(&self) -> Option<Identifier> {
        match &self.location {
            Location::Memory(_) => Some("memory".into()),
            Location::Remote(_) | Location::Attached => None,
            Location::File(path) => {
                let file = path.file_name()?.to_string_lossy().into_owned();
                let stem = file.split('.').find(|part| !part.is_empty())?;
                let reserved = ["main", "temp", "system"].contains(&stem.to_lowercase().as_str());
                Some(if reserved { format!("{stem}_db").into() } else { stem.into() })
            }
        }
    }
}

pub(crate) fn is_remote(path: &str) -> bool {
    motherduck::is_path(path) || path.contains("://")
}

fn options(keys: &Keys) -> Result<Vec<(&'static str, String)>> {
    let install = keys.flag("auto_install_extensions")?.unwrap_or(true);
    let mut options = vec![("autoinstall_known_extensions", install.to_string())];
    if let Some(gigabytes) = keys.number::<f64>("memory_limit_gb")? {
        if !(0.001..=1e9).contains(&gigabytes) {
            return Err(Keys::invalid("memory_limit_gb", "a number of at least 0.001"));
        }
        options.push(("memory_limit", format!("{:.0}KB", gigabytes * 1e6)));
    }
    match keys.number::<u16>("cpu")? {
        Some(0) => return Err(Keys::invalid("cpu", "at least 1")),
        Some(threads) => options.push(("threads", threads.to_string())),
        None => {}
    }
    Ok(options)
}

fn storage_version(keys: &Keys) -> Result<Option<&'static str>> {
    let known = |wanted: String| {
        let found = storage_version::ALL.into_iter().find(|version| *version == wanted.trim());
        found.ok_or_else(|| {
            Keys::invalid("storage_version", &format!("one of {}", storage_version::ALL.join(", ")))
        })
    };
    keys.text("storage_version")?.map(known).transpose()
}

fn init_sql(keys: &Keys, base_dir: &Path) -> Result<Vec<String>> {
    let invalid = || Keys::invalid("init_sql", "SQL text or a list of SQL texts");
    let scripts = match keys.raw("init_sql") {
        None => &[],
        Some(Json::Array(scripts)) => scripts.as_slice(),
        Some(script) => std::slice::from_ref(script),
    };
    let mut statements = Vec::new();
    for script in scripts {
        let script = syntax().statements(script.as_str().ok_or_else(invalid)?);
        statements.extend(script.into_iter().map(|sql| anchored(sql, base_dir)));
    }
    Ok(statements)
}

/// Makes the relative path of an `ATTACH` start at `base_dir`. DuckDB has no setting for that.
fn anchored(sql: &str, base_dir: &Path) -> String {
    let attaches = begins_with(sql, "ATTACH");
    let literal = syntax().spans(sql).into_iter().find(|span| span.kind == SpanKind::String);
    let Some(literal) = literal.filter(|_| attaches) else { return sql.to_owned() };
    let text = &sql[literal.range.clone()];
    let path = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).unwrap_or_default();
    // Connection strings, URLs and `:memory:` are not paths.
    if path.is_empty() || path.starts_with('~') || path.contains([':', '=']) {
        return sql.to_owned();
    }
    let path = quoted(&base_dir.join(path.replace("''", "'")).to_string_lossy());
    format!("{}{path}{}", &sql[..literal.range.start], &sql[literal.range.end..])
}

fn attached_read_only(sql: &str) -> String {
    let sql = syntax().statements(sql).first().copied().unwrap_or(sql);
    let mut code = syntax().spans(sql).into_iter().filter(|span| span.kind == SpanKind::Code);
    match sql.strip_suffix(')') {
        _ if code.any(|span| sql[span.range].to_uppercase().contains("READ_ONLY")) => {
            sql.to_owned()
        }
        Some(options) => format!("{options}, READ_ONLY)"),
        None => format!("{sql} (READ_ONLY)"),
    }
}

/// Resolves a path to its one true spelling, even if its file and folders do not exist yet.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or(path.to_owned()).components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(_) => {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
            _ => resolved.push(component),
        }
    }
    resolved
}
