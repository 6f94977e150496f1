//! Turns a model's settings into a valid [`Model`].

use super::model::{ChangeMode, Hook, Materialization, Model};
use super::node::Node;
use super::settings::{Format, Settings};
use super::{
    AgeLimit, batches, blocks, columns, deletes, drivers, export, fingerprint, follow, invalid,
    mirror, reader, refresh, session, strategy,
};
use crate::Result;
use crate::template::{Language, Template};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    View,
    Table,
    Incremental,
    Snapshot,
}

/// The facts about the project that affect how a model is built.
pub(super) struct Context<'a> {
    pub default_connector: &'a str,
    /// Whether the model is a Rill source. Those are never views.
    pub is_source: bool,
    /// Whether snapshots default to the `timestamp` strategy, as they do in KelpMesh.
    pub snapshots_by_time: bool,
    pub reads_files: &'a dyn Fn(&str) -> bool,
}

/// Builds the model. `file_sql` is the query from its `.sql` file, if it has one.
pub(super) fn model(
    mut settings: Settings<'_>,
    file_sql: Option<Template>,
    context: &Context<'_>,
) -> Result<Model> {
    let has_query = file_sql.is_some() || settings.peek("sql").is_some();
    if let Some(block) = settings.take_written("mirror") {
        if !has_query {
            return mirror::model(settings, &block, context.default_connector);
        }
        settings.warn(&block.location, "`mirror` is ignored, since the model has SQL");
    }
    let files = reader::read(&mut settings, has_query)?;
    let sql = match files {
        Some(_) if !has_query => {
            Template::parse("SELECT * FROM {{ .file }}", settings.location.clone(), Language::Go)?
        }
        _ => query(&mut settings, file_sql)?,
    };
    let reading = files.as_ref().map(|_| reading_connector(&mut settings, context)).transpose()?;
    let mut connector = |key| {
        let named = settings.read(key, Node::name);
        named.map(|named| named.unwrap_or_else(|| context.default_connector.to_owned()))
    };
    let (input, output) = (connector("connector")?, connector("output_connector")?);
    let input = reading.unwrap_or(input);
    let mut model = Model::bare(&settings.name, &input, sql);
    model.files = files;
    model.columns = columns::declared(&mut settings)?;
    model.output = output;
    model.location = settings.location.clone();
    model.schema = settings.read("schema", Node::identifier)?;
    if let Some(table) = settings.read("table", Node::identifier)? {
        model.table = table;
    }
    let written_partitions = settings.peek("partitions").cloned();
    model.partitions = blocks::partitions(&mut settings, &input)?;
    model.on_bad_rows = columns::on_bad_rows(&mut settings, &model)?;

    let asks_for_view = settings.peek("materialized").filter(|node| settings.is_own(node)).cloned();
    let mut kind = kind(&mut settings, &model, context)?;
    model.event_time = settings.read("event_time", Node::identifier)?;
    model.follow = follow::read(&mut settings, &model, kind)?;
    model.batches = batches::read(&mut settings, &model, kind)?;
    let own_way = match (&model.follow, &model.batches) {
        (Some(follow), _) => Some(follow.incremental()),
        (None, Some(batches)) => Some(batches.incremental(&mut settings)?),
        (None, None) => None,
    };
    if let Some(node) = asks_for_view.filter(|_| kind == Kind::View && own_way.is_some()) {
        return Err(node
            .invalid("a view has no rows of its own to keep up to date")
            .with_hint("make it a table"));
    }
    model.materialization = match kind {
        _ if let Some(incremental) = own_way => {
            kind = Kind::Incremental;
            Materialization::Incremental(incremental.into())
        }
        Kind::View => Materialization::View,
        Kind::Table => Materialization::Table,
        Kind::Incremental | Kind::Snapshot => Materialization::Incremental(
            strategy::incremental(&mut settings, &model, kind, context)?.into(),
        ),
    };
    model.change_mode = change_mode(&mut settings, &model)?;
    model.pre_hooks = hooks(&mut settings, &model, "pre")?;
    deletes::check_hooks(&settings, &model)?;
    model.post_hooks = hooks(&mut settings, &model, "post")?;
    model.tests = blocks::tests(&mut settings)?;
    model.retry = blocks::retry(&mut settings)?;
    model.refresh = refresh::read(&mut settings)?;
    model.freshness = AgeLimit::read(&mut settings)?;
    let ignored = settings.read("verify_ignore", names)?.unwrap_or_default();
    model.verify_ignore = ignored.into_iter().map(Into::into).collect();
    model.timeout = settings.read("timeout", Node::duration)?.filter(|limit| !limit.is_zero());
    model.tags = settings.read("tags", names)?.unwrap_or_default();
    model.refs = settings.read("refs", names)?.unwrap_or_default();
    if let Some(layout) = settings.take("layout")? {
        let entries = layout.entries()?.iter();
        model.layout = entries.map(|entry| (entry.key.clone(), entry.to_json())).collect();
    }
    model.export = export::read(&mut settings)?;
    model.sessions = session::read(&mut settings, &model)?;
    let written_glob = written_partitions.as_ref().and_then(|block| block.get("glob"));
    model.fingerprint = fingerprint::of(&model, &settings.renderer.macros, written_glob);

    settings.finish(match kind {
        _ if model.follow.is_some() => "a model that follows its inputs",
        _ if model.batches.is_some() => "a model with `batches`",
        Kind::View | Kind::Table => "a model that is not incremental",
        Kind::Incremental => "a model with this incremental strategy",
        Kind::Snapshot => "this snapshot",
    });
    Ok(model)
}

fn query(settings: &mut Settings<'_>, file_sql: Option<Template>) -> Result<Template> {
    let sql = match (settings.take_written("sql"), file_sql) {
        (Some(written), Some(file)) => {
            let why =
                format!("the model has SQL both here and in {}", file.location().path.display());
            return Err(written.invalid(why));
        }
        (Some(written), None) => Some(settings.template(&written)?),
        (None, file) => file,
    };
    sql.filter(|sql| !sql.normal_form().is_empty()).ok_or_else(|| {
        invalid(&settings.location, format!("the model `{}` has no SQL", settings.name))
            .with_hint("give it a query, or files to load, as in `files: {glob: data/*.csv}`")
    })
}

/// Chooses the connector that reads a model's `files`. It must be DuckDB, even if the project's default is not.
fn reading_connector(settings: &mut Settings<'_>, context: &Context<'_>) -> Result<String> {
    let named = settings.take("connector")?;
    let name = named.as_ref().map(Node::name).transpose()?;
    let name = name.as_deref().unwrap_or(context.default_connector);
    match named {
        _ if (context.reads_files)(name) => Ok(name.to_owned()),
        Some(node) if settings.is_own(&node) => Err(node
            .invalid(format!("`files` are read by DuckDB, which the connector `{name}` is not"))
            .with_hint(
                "remove `connector`; the table's goes under `output`, and a bucket's under `files`",
            )),
        _ => Ok(drivers::IMPLICIT_CONNECTOR.to_owned()),
    }
}

/// Reads a list of names. Each may also be written as `{name: …}`, as Rill allows in `refs`.
pub(super) fn names(node: &Node) -> Result<Vec<String>> {
    node.names()?.iter().map(|item| item.get("name").unwrap_or(item).name()).collect()
}

fn kind(settings: &mut Settings<'_>, model: &Model, context: &Context<'_>) -> Result<Kind> {
    let snapshot = settings.take_written("snapshot").is_some();
    let incremental = settings.read("incremental", Node::flag)?;
    let materialize = settings.take("materialize")?;
    let named = settings.take("materialized")?;
    let needs_table = if model.input != model.output {
        Some(format!("its query runs on `{}` and it is on `{}`", model.input, model.output))
    } else if !model.columns.is_empty() {
        Some("it has `columns`, and a view has no rows of its own to check".to_owned())
    } else {
        model.partitions.as_ref().map(|_| "it has partitions".to_owned())
    };
    let asked = match (&named, &materialize) {
        _ if snapshot => Some(Kind::Snapshot),
        (Some(named), _) if incremental != Some(true) || settings.is_own(named) => {
            Some(materialized(settings, named)?)
        }
        _ if incremental == Some(true) => Some(Kind::Incremental),
        _ if incremental.is_none() && settings.peek("cursor").is_some() => Some(Kind::Incremental),
        _ if incremental.is_none() && model.files.is_some() => Some(Kind::Incremental),
        _ if context.is_source => Some(Kind::Table),
        (_, Some(flag)) => Some(if flag.flag()? { Kind::Table } else { Kind::View }),
        _ => None,
    };
    match (asked, needs_table, named.or(materialize)) {
        (Some(Kind::View), Some(why), Some(node)) if settings.is_own(&node) => Err(node
            .invalid(format!("the model cannot be a view: {why}"))
            .with_hint("make it a table")),
        (Some(Kind::View) | None, Some(_), _) => Ok(Kind::Table),
        (asked, ..) => Ok(asked.unwrap_or(Kind::View)),
    }
}

/// Refuses the other ways to find a model's new rows, beside the `block` that gives it one.
pub(super) fn check_alone(
    settings: &Settings<'_>,
    model: &Model,
    kind: Kind,
    block: &Node,
) -> Result<()> {
    let is_set = |key: &&str| settings.peek(key).is_some_and(|node| settings.is_own(node));
    let other = match kind {
        Kind::Snapshot => Some("snapshot"),
        _ if model.files.is_some() => Some("files"),
        _ if model.partitions.is_some() => Some("partitions"),
        _ => ["cursor", "state", "batches"].into_iter().find(is_set),
    };
    other.map_or(Ok(()), |other| {
        let hint = format!(
            "remove one of them, or read the `{other}` in a model of its own, which this one reads"
        );
        Err(block
            .invalid(format!(
                "`{}` cannot go with `{other}`, since each decides which rows are read",
                block.key
            ))
            .with_hint(hint))
    })
}

fn materialized(settings: &mut Settings<'_>, named: &Node) -> Result<Kind> {
    if named.name()?.eq_ignore_ascii_case("ephemeral") {
        settings.warn(&named.location, "an `ephemeral` model is built as a view");
        return Ok(Kind::View);
    }
    named.choice(&[
        ("view", Kind::View),
        ("table", Kind::Table),
        ("incremental", Kind::Incremental),
        ("snapshot", Kind::Snapshot),
    ])
}

fn change_mode(settings: &mut Settings<'_>, model: &Model) -> Result<ChangeMode> {
    use ChangeMode::{Manual, Patch, Reset};
    // A follower always equals its query, so it cannot go on from the rows of another.
    let incremental = model.incremental().is_some() && model.follow.is_none();
    let Some(node) = settings.take("change_mode")? else {
        return Ok(if incremental && settings.format == Format::Header { Patch } else { Reset });
    };
    match node.choice(&[("reset", Reset), ("manual", Manual), ("patch", Patch)])? {
        Patch if model.follow.is_some() && settings.is_own(&node) => Err(node
            .invalid("`change_mode: patch` would keep rows that the query no longer gives, which `follow` rules out")
            .with_hint("choose `reset` or `manual`")),
        Patch if !incremental && settings.is_own(&node) => Err(node
            .invalid("`change_mode: patch` only works for incremental models")
            .with_hint("make the model incremental, or choose `reset` or `manual`")),
        Patch if !incremental => Ok(Reset),
        mode => Ok(mode),
    }
}

/// Reads the `pre` or `post` hooks. As in Rill, a hook at the top of a model runs on the query's connector, and one
/// under `output` runs on the table's. Hooks in a SQL header run on the table's connector.
fn hooks(settings: &mut Settings<'_>, model: &Model, when: &str) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for (suffix, connector) in [("exec", &model.input), ("hook", &model.output)] {
        for item in settings.take_written(&format!("{when}_{suffix}")).iter().flat_map(Node::items)
        {
            let sql = settings.template(item.get("sql").unwrap_or(item))?;
            hooks.push(Hook { sql, connector: connector.clone() });
        }
    }
    Ok(hooks)
}
