//! Reads the connectors that a project declares. Their variables and templates are resolved only when one is used.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value};

use super::manifest::{Kind, Manifest};
use super::node::{Content, Node};
use super::passwords::{is_address, passwords_in};
use super::{dotenv, drivers, invalid, keys};
use crate::template::{Language, Renderer, Template, looks_secret};
use crate::{Error, Location, Result};

/// These keys are not passed to the adapter: the core reads them itself, or they mean nothing outside Rill.
const OWN_KEYS: &str = "driver type read_only name display_name description managed";

/// The key that lists the only targets that may write to a connector. As a map, it holds a connector file's overrides.
pub(crate) const WRITERS: &str = "targets";

/// With this after its name, a connector gives connections of their own for reading. A snapshot cannot be held on the
/// connection that writes the stages.
pub(crate) const READER: &str = " (reader)";

/// The name of a connector as the project has it.
pub(crate) fn declared_name(name: &str) -> &str {
    name.strip_suffix(READER).unwrap_or(name)
}

/// The settings with which an adapter is opened. It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub(crate) struct ConnectorConfig {
    pub driver: String,
    /// The keys for the adapter. A value that came from a variable is always a string, even if it is a port number.
    pub keys: Map<String, Value>,
    pub read_only: bool,
    /// The only targets that may write to it, if it names any, and where it does.
    pub writers: Option<(Vec<String>, Location)>,
    pub location: Option<Location>,
    /// The values in `keys` that came from variables whose names look secret.
    pub from_environment: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Connectors {
    declared: BTreeMap<String, Node>,
    /// The connectors that a command's arguments define. Their values are not templates.
    pub given: BTreeMap<String, ConnectorConfig>,
}

impl Connectors {
    /// Reads the connectors of the project file, and returns them with the name of the default one.
    pub(super) fn of(manifest: &Manifest, renderer: &Renderer) -> Result<(Self, String)> {
        let (mut connectors, settings) = (Self::default(), &manifest.settings);
        match settings.get("connectors") {
            Some(map) if map.is_map() => {
                map.entries()?
                    .iter()
                    .try_for_each(|node| connectors.add(&node.key, node.clone()))?;
            }
            Some(list) => {
                for item in list.items() {
                    let name = item.get("name").ok_or_else(|| list.must_be("a map, by name"))?;
                    let mut node = item.clone();
                    if let Some(defaults) = node.remove("defaults").filter(Node::is_map) {
                        node.merge(defaults);
                    }
                    connectors.add(&name.name()?, node)?;
                }
            }
            None => {}
        }
        let name_in = |node: Option<&Node>| match node {
            Some(node) => resolve(node, renderer)?.name(),
            None => Ok(drivers::IMPLICIT_CONNECTOR.to_owned()),
        };
        let default = match (manifest.kind, settings.get("warehouse")) {
            (Kind::KelpMesh, Some(warehouse)) => {
                let driver = name_in(warehouse.get("type"))?.to_lowercase();
                let renamed = warehouse.entries()?.iter().filter_map(|entry| {
                    let key = drivers::kelpmesh_key(&driver, &entry.key)?.to_owned();
                    Some(Node { key, ..entry.clone() })
                });
                let content = Content::Map(renamed.collect());
                connectors.add(&driver, Node { content, ..warehouse.clone() })?;
                driver
            }
            (Kind::Rill, _) => name_in(settings.get("olap_connector"))?,
            _ => name_in(settings.get("default_connector"))?,
        };
        Ok((connectors, default))
    }

    pub(super) fn add(&mut self, name: &str, node: Node) -> Result<()> {
        for entry in node.entries()?.iter().filter(|entry| !keys::is_among(&entry.key, OWN_KEYS)) {
            // The adapter checks the other keys, but it could not explain a typo in these two, which are the core's.
            if keys::near_miss(&entry.key, ["driver", "read_only"]).is_some() {
                keys::check(entry, "driver read_only", &mut Vec::new())?;
            }
        }
        let location = node.location.clone();
        self.declared.insert(name.to_owned(), node).map_or(Ok(()), |first| {
            let why = format!("the connector `{name}` is also declared at {}", first.location);
            Err(invalid(&location, why))
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.declared.keys().map(String::as_str)
    }

    /// If `name` is unknown and looks like a typo for a declared connector, returns that connector's name.
    pub(super) fn meant_by(&self, name: &str) -> Option<&str> {
        let is_driver = |node: &Node| {
            node.read("driver", Node::name).is_ok_and(|own| own.as_deref() == Some(name))
        };
        let known = name == drivers::IMPLICIT_CONNECTOR
            || self.declared.contains_key(name)
            || self.declared.values().any(is_driver);
        if known { None } else { keys::near_miss(name, self.names()) }
    }

    /// Whether the connector is read-only. Its other values are not resolved, so their variables need not be set.
    pub(super) fn is_read_only(&self, name: &str, renderer: &Renderer) -> bool {
        read_only(&self.node(name, renderer), renderer).unwrap_or(false)
    }

    /// Returns the connector's declaration, with each variable named `connector.NAME.KEY` overriding that key.
    fn node(&self, name: &str, renderer: &Renderer) -> Node {
        let nowhere = Location::new(dotenv::FILE, None);
        let empty = || Node::from_json(name, Map::new().into(), &nowhere);
        let mut node =
            self.declared.get(name).filter(|node| node.is_map()).cloned().unwrap_or_else(empty);
        let prefix = format!("connector.{name}.");
        let overrides: Map<_, _> = renderer
            .variables
            .names()
            .filter_map(|variable| variable.strip_prefix(&prefix))
            .map(|key| (key.to_owned(), format!("${{{prefix}{key}}}").into()))
            .collect();
        node.merge(Node::from_json(name, overrides.into(), &node.location.clone()));
        node
    }

    pub(super) fn driver(&self, name: &str, renderer: &Renderer) -> Result<String> {
        let name = declared_name(name);
        if let Some(given) = self.given.get(name) {
            return Ok(given.driver.clone());
        }
        let node = self.node(name, renderer);
        let named = node.get("driver").or_else(|| node.get("type"));
        let named = named.map(|node| resolve(node, renderer)?.name()).transpose()?;
        Ok(named.as_deref().unwrap_or(name).to_lowercase())
    }

    /// Whether the connector's driver has the functions with which a model's `files` are read.
    pub(super) fn reads_files(&self, name: &str, renderer: &Renderer) -> bool {
        self.driver(name, renderer).is_ok_and(|driver| driver == drivers::IMPLICIT_CONNECTOR)
    }

    pub(super) fn config(&self, name: &str, renderer: &Renderer) -> Result<ConnectorConfig> {
        let name = declared_name(name);
        if let Some(given) = self.given.get(name) {
            return Ok(given.clone());
        }
        let written = self.node(name, renderer);
        let context = |error: Error| error.context(format_args!("connector `{name}`"));
        let node = resolve(&written, renderer).map_err(context)?;
        let driver = self.driver(name, renderer)?;
        let entries = node.entries()?.iter();
        let mut keys: Map<_, _> = entries
            .filter(|entry| !entry.is_null() && !keys::is_among(&entry.key, OWN_KEYS))
            .filter(|entry| entry.key != WRITERS || entry.is_map())
            .map(|entry| (entry.key.clone(), entry.to_json()))
            .collect();
        let (path, usual) = drivers::IMPLICIT_PATH;
        if driver == drivers::IMPLICIT_CONNECTOR
            && (name == driver || node.read("managed", Node::flag)? == Some(true))
            && !drivers::INSTEAD_OF_PATH.iter().any(|key| keys.contains_key(*key))
        {
            let file = if name == driver { usual.to_owned() } else { format!("{name}.{driver}") };
            keys.entry(path).or_insert(file.into());
        }
        let text = written.to_json().to_string().to_lowercase();
        Ok(ConnectorConfig {
            driver,
            keys,
            read_only: read_only(&written, renderer).map_err(context)?,
            writers: writers(&node).map_err(context)?,
            location: self.declared.get(name).map(|node| node.location.clone()),
            from_environment: renderer
                .variables
                .secrets(|name| text.contains(&name.to_lowercase())),
        })
    }
}

fn read_only(node: &Node, renderer: &Renderer) -> Result<bool> {
    let value = |key| node.get(key).map(|entry| resolve(entry, renderer)).transpose();
    let mode = value("mode")?.map(|mode| mode.text()).transpose()?;
    let flag = value("read_only")?.map(|flag| flag.flag()).transpose()?;
    Ok(flag == Some(true) || mode.is_some_and(|mode| mode.trim().eq_ignore_ascii_case("read")))
}

fn writers(connector: &Node) -> Result<Option<(Vec<String>, Location)>> {
    let Some(list) = connector.get(WRITERS).filter(|it| !it.is_map()) else { return Ok(None) };
    let names = list.names()?.iter().map(Node::name).collect::<Result<_>>()?;
    Ok(Some((names, list.location.clone())))
}

/// Applies a connector file's overrides for a target. A list under `targets` is not one of those, and stays.
pub(super) fn file_for_target(mut file: Node, target: &str) -> Result<Node> {
    let writers = file.get(WRITERS).filter(|it| !it.is_map()).cloned();
    writers.iter().for_each(|_| drop(file.remove(WRITERS)));
    let mut connector = Node { content: Content::Map(Vec::from_iter(writers)), ..file.clone() };
    connector.merge(file.for_target(target)?);
    Ok(connector)
}

/// Renders the templates and expands each `${VAR}` in a value. The text that they produce is not expanded again.
pub(super) fn resolve(node: &Node, renderer: &Renderer) -> Result<Node> {
    node.map_texts(&|node, text| {
        resolve_text(node, text, renderer).map_err(|error| {
            if !may_be_part_of_a_password(&node.key, text) {
                return error;
            }
            let why = format!(
                "`{}` cannot be worked out: its password holds `${{` or `{{{{`, and what follows is \
                 not shown, since it may be part of the password",
                node.key
            );
            node.invalid(why).with_hint(
                "set every variable that it names; write `$${` for a plain `${`, or keep the \
                 password in .env between single quotes",
            )
        })
    })
}

/// Whether a password in this value mixes plain text with what looks like a variable, which may be part of it.
fn may_be_part_of_a_password(key: &str, text: &str) -> bool {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{[^}]*\}|\{\{.*?\}\}").expect("the pattern is valid"));
    let outline = VARIABLE.replace_all(text.trim(), "\0");
    let mut passwords = passwords_in(&outline);
    // A variable followed by a slash is a folder, as in the path of a key file.
    if looks_secret(key) && !is_address(&outline) && !outline.starts_with("\0/") {
        passwords.push(0..outline.len());
    }
    let mut passwords = passwords.into_iter().map(|range| &outline[range]);
    passwords.any(|password| password.contains('\0') && password.contains(|c| c != '\0'))
}

fn resolve_text(node: &Node, text: &str, renderer: &Renderer) -> Result<String> {
    let mut find = |name: &str| match renderer.variables.any(name).ok()? {
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    let unset = |why: String| {
        node.invalid(why).with_hint("set it in the environment or in the project's .env file")
    };
    if !text.contains("{{") {
        return dotenv::expand(text, &mut find).map_err(unset);
    }
    // Each variable is replaced by its index between NULs while the template renders. No project file can hold a NUL.
    let mut values = Vec::new();
    let mut hold = |name: &str| {
        values.push(find(name).filter(|value| !value.is_empty())?);
        Some(format!("\0{}\0", values.len() - 1))
    };
    let held = dotenv::expand(text, &mut hold).map_err(unset)?;
    // The parser's own message could quote part of a password.
    let template = Template::parse(&held, node.location.clone(), Language::Go).map_err(|_| {
        let why = format!("`{}` holds `{{{{`, but is not a valid template", node.key);
        let hint = "keep such a value in a variable, and write ${NAME} here";
        Error::project(why).at(node.location.clone()).with_hint(hint)
    })?;
    let rendered = renderer.setting(&template, None)?;
    let restore = |(at, piece): (usize, &str)| {
        let value = piece.parse().ok().and_then(|index: usize| values.get(index));
        value.filter(|_| at % 2 == 1).map_or(piece, String::as_str).to_owned()
    };
    Ok(rendered.split('\0').enumerate().map(restore).collect())
}
