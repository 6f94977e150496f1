//! Finds a project's files, works out what each one defines, and reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::build::{self, Context};
use super::connectors::Connectors;
use super::descriptions::Descriptions;
use super::folder::{FileKind, Folder, stem};
use super::keys::{is_among, near_miss};
use super::manifest::{Kind, Manifest};
use super::node::Node;

use super::settings::{Format, Settings};
use super::sql_model::SqlFile;
use super::{Model, invalid, kelpmesh, rill, rill_sources, sources, yaml};
use crate::template::{Language, Renderer, Source};
use crate::{Location, Result, Warning};

/// The types of Rill resource that Alluvia skips, and the folders whose files are such resources by default.
const OTHER_TYPES: &str =
    "metrics_view metricsview explore canvas dashboard component theme alert report api migration";
const OTHER_FOLDERS: &str = "metrics dashboards apis themes alerts reports";

/// The folders of a Rill project that are not searched for resources.
const NOT_RILLS: [&str; 5] = ["tmp", "target", "node_modules", "macros", "tests"];

/// The files that define a model: a YAML file, a SQL file, or both.
#[derive(Default)]
pub(super) struct ModelFiles {
    yaml: Option<Node>,
    sql: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Found {
    /// The files of each model, by their path without the extension.
    pub models: BTreeMap<PathBuf, ModelFiles>,
    pub sources: Vec<Source>,
    pub descriptions: Descriptions,
    skipped: BTreeMap<String, usize>,
}

pub(super) struct Reader<'a> {
    pub folder: Folder<'a>,
    pub manifest: &'a Manifest,
    pub renderer: Renderer,
    pub connectors: Connectors,
    pub warnings: Vec<Warning>,
}

impl Reader<'_> {
    /// Sorts the files into models, connectors and sources.
    pub(super) fn find(&mut self) -> Result<Found> {
        let (mut found, mut skip) = (Found::default(), Vec::new());
        let mut paths = Vec::new();
        if self.manifest.kind == Kind::Rill {
            skip.extend(NOT_RILLS.map(PathBuf::from));
            skip.push(self.manifest.settings.location.path.clone());
            for path in self.manifest.settings.get("ignore_paths").into_iter().flat_map(Node::items)
            {
                skip.push(path.name()?.trim_matches('/').into());
            }
            paths = self.folder.list(Path::new(""), &skip)?;
        } else {
            let listed = ["sources.yml", "sources.yaml"].map(PathBuf::from);
            paths.extend(listed.into_iter().filter(|path| self.folder.root.join(path).is_file()));
            skip = vec![self.manifest.folder("macros")?, self.manifest.folder("tests")?];
            skip.push(self.manifest.settings.location.path.clone());
            let starts = [self.manifest.folder("models")?, "sources".into(), "connectors".into()];
            for start in starts {
                paths.extend(self.folder.list(&start, &skip)?);
            }
            paths.sort();
            paths.dedup();
        }
        for path in paths {
            if FileKind::of(&path) == Some(FileKind::Yaml) {
                self.sort_yaml(&path, &mut found)?;
            } else if let Some(first) =
                found.models.entry(path.with_extension("")).or_default().sql.replace(path.clone())
            {
                return Err(same_name(&path, &first));
            }
        }
        if !found.skipped.is_empty() {
            let counts: Vec<_> =
                found.skipped.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
            let total: usize = found.skipped.values().sum();
            let noun = if total == 1 {
                "resource that is not a model"
            } else {
                "resources that are not models"
            };
            self.warnings
                .push(Warning::new(format!("skipped {total} {noun}: {}", counts.join(", ")), None));
        }
        Ok(found)
    }

    fn sort_yaml(&mut self, path: &Path, found: &mut Found) -> Result<()> {
        let is_in = |folders: &str| folders.split(' ').any(|folder| path.starts_with(folder));
        let among_models =
            is_in("models sources") || path.starts_with(self.manifest.folder("models")?);
        let text = self.folder.read(path)?;
        let typed_as_ours = text
            .lines()
            .filter_map(|line| line.strip_prefix("type:"))
            .any(|word| is_among(word.trim().trim_matches(['"', '\'']), "model source connector"));
        let expected =
            among_models || typed_as_ours || is_in("connectors") || stem(path) == "sources";
        let parse = if self.manifest.kind == Kind::Rill { rill::parse } else { yaml::parse };
        let node = match parse(&text, &Location::new(path, None)) {
            Ok(node) if node.is_map() || (expected && node.entries().is_ok()) => node,
            Ok(node) if expected => return Err(node.must_be("a map of keys and values")),
            Err(error) if expected => return Err(error),
            // A Rill project's folder may also hold other tools' YAML files, which we ignore.
            _ => return Ok(()),
        };
        let written = node.get("type").or_else(|| node.get("kind"));
        let named = written.and_then(|node| node.name().ok()).map(|name| name.to_lowercase());
        let describes = node.get("sql").is_none()
            && ["sources", "models", "seeds"].iter().any(|key| node.get(key).is_some());
        let kind = match named.as_deref() {
            None if describes && expected => return self.add_descriptions(node, found),
            None if is_in("connectors") => "connector",
            None if among_models || self.folder.root.join(path.with_extension("sql")).is_file() => {
                "model"
            }
            None if is_in(OTHER_FOLDERS) => "other",
            None => return Ok(()),
            Some(named) => named,
        };
        match (kind, written) {
            ("model" | "source", _) => {
                let files = found.models.entry(path.with_extension("")).or_default();
                files
                    .yaml
                    .replace(node)
                    .map_or(Ok(()), |first| Err(same_name(path, &first.location.path)))
            }
            ("connector", _) => {
                let mut node = super::connectors::file_for_target(node, &self.manifest.target)?;
                node.remove("type").or_else(|| node.remove("kind"));
                self.connectors
                    .add(&node.read("name", Node::name)?.unwrap_or_else(|| stem(path)), node)
            }
            (_, Some(written))
                if !is_among(kind, OTHER_TYPES)
                    && (expected
                        || near_miss(kind, ["model", "source", "connector"]).is_some()) =>
            {
                written.choice(&[("model", ()), ("source", ()), ("connector", ())])
            }
            _ => {
                *found.skipped.entry(kind.to_owned()).or_default() += 1;
                Ok(())
            }
        }
    }

    /// Reads a file in the style of dbt's `schema.yml`. All but its sources must wait for the models.
    fn add_descriptions(&self, file: Node, found: &mut Found) -> Result<()> {
        if let Some(list) = file.get("sources") {
            found.sources.extend(sources::parse(list, &self.renderer)?);
        }
        found.descriptions.0.push(file);
        Ok(())
    }

    /// Reads a mirror that is defined under its name, and not in a folder of models.
    pub(super) fn mirror(
        &mut self,
        mirror: Node,
        default_connector: &str,
    ) -> Result<Option<Model>> {
        if mirror.get("mirror").is_none() {
            return Err(mirror.must_be("a map with the key `mirror`, as in a mirror's own file"));
        }
        let mut named =
            Node::from_json("", serde_json::json!({"name": mirror.key}), &mirror.location);
        named.merge(mirror);
        Ok(self
            .model(Path::new(""), ModelFiles { yaml: Some(named), sql: None }, default_connector)?
            .1)
    }

    /// Reads a model, and returns it with its name. A disabled model gives only its name.
    pub(super) fn model(
        &mut self,
        stem_path: &Path,
        mut files: ModelFiles,
        default_connector: &str,
    ) -> Result<(String, Option<Model>)> {
        let (project, kind) = (&self.manifest.settings, self.manifest.kind);
        if let Some(yaml) = &mut files.yaml {
            rill_sources::rewrite(yaml, &self.manifest.target, files.sql.is_some())?;
        }
        let usual = if files.yaml.is_some() { Language::Go } else { kind.language() };
        let mut sql = match &files.sql {
            Some(path) => {
                Some(SqlFile::parse(&self.folder.read(path)?, path, usual, &self.renderer)?)
            }
            None => None,
        };
        if let Some(sql) = sql.as_mut().filter(|_| kind == Kind::KelpMesh) {
            kelpmesh::adapt_header(sql, &mut self.warnings)?;
        }
        let (header, annotations) =
            sql.as_ref().map_or((&[][..], &[][..]), |sql| (&sql.header, &sql.annotations));
        let layers = || files.yaml.iter().chain(annotations);
        let typed = layers().find_map(|layer| layer.get("type")).map(Node::name).transpose()?;
        let is_source = typed
            .map_or(stem_path.starts_with("sources"), |name| name.eq_ignore_ascii_case("source"));

        let path = files.yaml.as_ref().map(|yaml| &yaml.location.path).or(files.sql.as_ref());
        let location = Location::new(path.map_or(stem_path, PathBuf::as_path), None);
        let name = stem(&location.path);
        let mut settings =
            Settings::new(name, location, &self.renderer, &project.location, &mut self.warnings);
        let in_rills_format =
            layers().next().is_some() || (kind == Kind::Rill && header.is_empty());
        if !in_rills_format {
            settings.format = Format::Header;
        }
        let defaults = project
            .get(if is_source { "sources" } else { "models" })
            .filter(|_| kind != Kind::KelpMesh);
        defaults
            .into_iter()
            .chain(layers())
            .try_for_each(|layer| settings.add_yaml(layer.clone()))?;
        header.iter().try_for_each(|entry| settings.add_header(entry))?;

        if let Some(name) = settings.read("name", Node::name)? {
            settings.name = name;
        }
        let name = settings.name.clone();
        if settings.read("enabled", Node::flag)? == Some(false) {
            return Ok((name, None));
        }
        let reads_files = &|name: &str| self.connectors.reads_files(name, &self.renderer);
        let snapshots_by_time = kind == Kind::KelpMesh;
        let context = Context { default_connector, is_source, snapshots_by_time, reads_files };
        let is_rebuilt = kind == Kind::Rill && rill::apply_strategy(&mut settings)?;
        let mut model = build::model(settings, sql.map(|file| file.sql), &context)?;
        if is_rebuilt {
            rill::rebuild_each_run(&mut model);
        }
        Ok((name, Some(model)))
    }
}

fn same_name(path: &Path, first: &Path) -> crate::Error {
    let why = format!("the model `{}` is also defined in {}", stem(path), first.display());
    invalid(&Location::new(path, None), why)
}
