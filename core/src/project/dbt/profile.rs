//! Finds the target of a dbt project in `profiles.yml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value as Json};

use super::{PROJECT_FILE, connector, object, rendered, text};
use crate::project::folder::Folder;
use crate::project::node::Node;
use crate::project::{LoadOptions, invalid, yaml};
use crate::template::dbt::{Dialect, Macros, Settings};
use crate::{Error, Location, Result};

/// It has no `Debug`, because it holds secrets.
pub(in crate::project) struct Profile {
    pub target: String,
    /// The target's keys, with their templates worked out.
    pub(super) keys: Map<String, Json>,
    pub(super) location: Location,
    /// Renders the project files, which see the target and no macros.
    pub(super) dialect: Dialect,
}

/// Renders what is read before the target is known.
pub(super) fn bare_dialect(
    options: &LoadOptions,
    environment: BTreeMap<String, String>,
) -> Result<Dialect> {
    let settings = Settings {
        flags: options.flags.clone(),
        given: options.typed_vars()?,
        environment,
        ..Settings::default()
    };
    Dialect::new(settings, Macros::default())
}

pub(super) fn read_yaml(folder: &mut Folder<'_>, path: impl Into<PathBuf>) -> Result<Node> {
    let location = Location::new(path, None);
    let file = yaml::parse_leniently(&folder.read(&location.path)?, &location)?;
    file.entries()?;
    Ok(file)
}

impl Profile {
    pub(in crate::project) fn read(
        folder: &mut Folder<'_>,
        options: &LoadOptions,
        environment: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut dialect = bare_dialect(options, environment.clone())?;
        let project = read_yaml(folder, PROJECT_FILE)?;
        let value = |node: Option<&Node>| {
            node.map_or(Ok(None), |node| rendered(node, &dialect, None, &[]).map(|it| text(&it)))
        };
        let chosen = |given: &Option<String>, variable| {
            given.clone().or_else(|| environment.get(variable).cloned())
        };
        let name = chosen(&options.profile, "DBT_PROFILE").or(value(project.get("profile"))?);
        let name =
            name.ok_or_else(|| invalid(&project.location, "the project names no `profile`"))?;

        let path = find(folder, options, environment)?;
        let profiles = read_yaml(folder, &path)?;
        let names = |node: &Node| {
            Vec::from_iter(node.entries().unwrap_or(&[]).iter().map(|it| it.key.as_str()))
                .join(", ")
        };
        let profile = profiles.get(&name).ok_or_else(|| {
            invalid(&Location::new(&path, None), format!("there is no profile `{name}`"))
                .with_hint(format!("the profiles are: {}", names(&profiles)))
        })?;
        let target = chosen(&options.target, "DBT_TARGET").or(value(profile.get("target"))?);
        let target = target.unwrap_or_else(|| "default".to_owned());
        let outputs = profile
            .get("outputs")
            .ok_or_else(|| profile.invalid("the profile has no `outputs`"))?;
        let output = outputs.get(&target).ok_or_else(|| {
            Error::usage(format!("the profile `{name}` has no target `{target}`"))
                .with_hint(format!("the targets are: {}", names(outputs)))
        })?;

        let mut keys = Map::new();
        for entry in output.entries()? {
            // As in dbt, a password that is no valid template is taken as it is.
            let is_plain = !entry.text().is_ok_and(|text| text.contains("env_var"));
            let value = match rendered(entry, &dialect, None, &[]) {
                Err(_) if is_plain && entry.key.contains("pass") => entry.to_json(),
                value => value?,
            };
            keys.insert(entry.key.clone(), value);
        }
        let driver = keys
            .get("type")
            .and_then(text)
            .ok_or_else(|| output.invalid("the target has no `type`"))?;
        let root = value(project.get("name"))?
            .ok_or_else(|| invalid(&project.location, "the project has no `name`"))?;

        let mut visible = connector::target(&driver, &keys);
        visible.extend(object(
            &serde_json::json!({"name": target, "target_name": target, "profile_name": name}),
        ));
        (dialect.settings.root, dialect.settings.driver, dialect.settings.target) =
            (root, driver, visible);
        Ok(Self { target, keys, location: output.location.clone(), dialect })
    }

    pub(super) fn threads(&self) -> Option<usize> {
        text(self.keys.get("threads")?)?.parse().ok().filter(|threads| *threads > 0)
    }
}

fn find(
    folder: &Folder<'_>,
    options: &LoadOptions,
    environment: &BTreeMap<String, String>,
) -> Result<PathBuf> {
    let named = options
        .profiles_dir
        .clone()
        .or_else(|| environment.get("DBT_PROFILES_DIR").map(PathBuf::from));
    let usual = [
        Some(PathBuf::new()),
        environment.get("HOME").map(|home| PathBuf::from(home).join(".dbt")),
    ];
    let folders = match named {
        Some(named) => vec![std::path::absolute(&named).unwrap_or(named)],
        None => usual.into_iter().flatten().collect(),
    };
    let mut paths = folders.iter().map(|folder| folder.join("profiles.yml"));
    paths.find(|path| folder.root.join(path).is_file()).ok_or_else(|| {
        let places =
            Vec::from_iter(folders.iter().map(|it| folder.root.join(it).display().to_string()));
        Error::project(format!("there is no profiles.yml in {}", places.join(" or ")))
            .with_hint("name its folder with --profiles-dir")
    })
}
