//! Makes models of KelpMesh's seeds, which are CSV files, queries or scripts.

use std::path::Path;

use serde_json::{Map, Value as Json, json};

use super::super::discover::Reader;
use super::super::folder::{FileKind, stem};
use super::super::node::Node;
use super::super::{Hook, Materialization, Model, Role, drivers, reader_call};
use crate::template::{Template, mentions};
use crate::{Location, Result};

/// A script makes tables of its own choosing, so the model that runs it has only a token table, in this schema.
const SCRIPTS: &str = "_alluvia";

pub(in crate::project) fn seed(
    reader: &mut Reader<'_>,
    path: &Path,
    types: Option<&Node>,
    connector: &str,
) -> Result<Model> {
    let (name, location) = (stem(path), Location::new(path, None));
    let plain = |sql: &str| Template::plain(sql, location.clone());
    let table = |sql: &str, input| Model {
        output: connector.to_owned(),
        ..Model::new(&name, input, plain(sql), Materialization::Table)
    };
    if FileKind::of(path) != Some(FileKind::Sql) {
        let reads_files = reader.connectors.reads_files(connector, &reader.renderer);
        let input = if reads_files { connector } else { drivers::IMPLICIT_CONNECTOR };
        return Ok(table(&read_csv(path, types)?, input));
    }
    let text = reader.folder.read(path)?;
    if is_query(&plain(&text)) {
        return Ok(table(&text, connector));
    }
    Ok(Model {
        schema: Some(SCRIPTS.into()),
        table: format!("seed_{name}").into(),
        pre_hooks: vec![Hook { sql: plain(&text), connector: connector.to_owned() }],
        ..table("SELECT 1 AS loaded", connector)
    })
}

/// KelpMesh takes the types that DuckDB guesses.
fn read_csv(path: &Path, types: Option<&Node>) -> Result<String> {
    let is_tsv = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
    let mut options = Map::new();
    options.insert("delim".to_owned(), json!(if is_tsv { "\t" } else { "," }));
    options.insert("header".to_owned(), Json::Bool(true));
    if let Some(types) = types.map(Node::entries).transpose()?.filter(|types| !types.is_empty()) {
        let types = types.iter().map(|column| Ok((column.key.clone(), Json::from(column.name()?))));
        options.insert("types".to_owned(), types.collect::<Result<Map<_, _>>>()?.into());
    }
    Ok(format!("SELECT * FROM {}", reader_call("read_csv", &path.to_string_lossy(), &options)))
}

fn is_query(sql: &Template) -> bool {
    let normal = sql.normal_form().to_lowercase();
    ["select", "with"].iter().any(|word| normal.starts_with(word))
}

/// KelpMesh loads seeds in the order of their paths, and a script may write any table. So a script follows the seeds
/// before it, and goes before the later SQL seeds and the models that read a table which it names.
pub(in crate::project) fn order_seeds(models: &mut [Model]) {
    let seeds = Vec::from_iter(models.iter().filter(|model| model.role == Role::Seed).cloned());
    for model in models {
        let is_sql_seed =
            model.role == Role::Seed && FileKind::of(&model.location.path) == Some(FileKind::Sql);
        for seed in &seeds {
            let follows = match (model.role, seed.pre_hooks.first()) {
                (Role::Seed, script) => {
                    let has_script = script.is_some() || !model.pre_hooks.is_empty();
                    is_sql_seed && has_script && seed.location.path < model.location.path
                }
                (_, script) => script.is_some_and(|script| shares_a_table(&script.sql, model)),
            };
            model.refs.extend(follows.then(|| seed.name.clone()));
        }
    }
}

fn shares_a_table(script: &Template, model: &Model) -> bool {
    let read =
        Vec::from_iter(mentions(model.sql.text()).into_iter().filter_map(|mut it| it.parts.pop()));
    let mut words = script.text().split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| read.iter().any(|table| table.eq_ignore_ascii_case(word)))
}
