//! Reads the model settings that are nested blocks: `state`, `partitions`, `tests` and `retry`.

use super::keys::check_all;
use super::model::{
    Glob, GlobGroup, ModelTest, PartitionSource, Partitions, Retry, StateQuery, TestCheck,
};
use super::node::Node;
use super::settings::Settings;
use crate::Result;

/// Concurrency is capped, because each partition that is being read takes a thread and a connection.
const MAX_CONCURRENCY: u32 = 256;

pub(super) fn state(settings: &mut Settings<'_>, output: &str) -> Result<Option<StateQuery>> {
    let Some(block) = settings.take_written("state") else { return Ok(None) };
    let sql = if block.is_map() {
        check_all(&block, "sql connector", settings.warnings)?;
        block.get("sql").ok_or_else(|| block.invalid("`state` needs `sql`"))?
    } else {
        &block
    };
    let connector = settings.within(&block, "connector", Node::name)?;
    let connector = connector.unwrap_or_else(|| output.to_owned());
    Ok(Some(StateQuery { sql: settings.template(sql)?, connector }))
}

pub(super) fn partitions(settings: &mut Settings<'_>, input: &str) -> Result<Option<Partitions>> {
    let Some(block) = settings.take_written("partitions") else { return Ok(None) };
    check_all(&block, "sql glob connector", settings.warnings)?;
    let connector = settings.within(&block, "connector", Node::name)?;
    let mut watermark = settings.read("partitions_watermark", Node::identifier)?;
    let source = match (block.get("sql"), block.get("glob")) {
        (Some(sql), None) => PartitionSource::Sql {
            sql: settings.template(sql)?,
            connector: connector.unwrap_or_else(|| input.to_owned()),
        },
        (None, Some(pattern)) => {
            watermark.get_or_insert_with(|| "updated_on".into());
            PartitionSource::Glob(glob(settings, pattern, connector)?)
        }
        _ => return Err(block.invalid("`partitions` needs either `sql` or `glob`")),
    };
    let concurrency = settings.read("partitions_concurrency", Node::count)?.unwrap_or(1);
    let concurrency = concurrency.clamp(1, MAX_CONCURRENCY) as usize;
    Ok(Some(Partitions { source, watermark, concurrency }))
}

fn glob(settings: &mut Settings<'_>, node: &Node, connector: Option<String>) -> Result<Glob> {
    use GlobGroup::{Directory, File, Hive};
    let path = if node.is_map() {
        check_all(
            node,
            "path connector partition start end last transform_sql",
            settings.warnings,
        )?;
        node.get("path").ok_or_else(|| node.invalid("`glob` needs a `path`"))?
    } else {
        node
    };
    let group = settings.within(node, "partition", |node| {
        node.choice(&[("file", File), ("directory", Directory), ("hive", Hive)])
    })?;
    let bound = |key| {
        Ok::<_, crate::Error>(
            settings.within(node, key, Node::text)?.filter(|text| !text.is_empty()),
        )
    };
    let last = settings.within(node, "last", Node::count)?.filter(|count| *count > 0);
    Ok(Glob {
        path: settings.resolve(path)?.name()?,
        connector: settings.within(node, "connector", Node::name)?.or(connector),
        group: group.unwrap_or(File),
        start: bound("start")?,
        end: bound("end")?,
        last: last.map(|count| count as usize),
        transform_sql: node.get("transform_sql").map(|sql| settings.template(sql)).transpose()?,
    })
}

pub(super) fn tests(settings: &mut Settings<'_>) -> Result<Vec<ModelTest>> {
    let mut tests: Vec<ModelTest> = Vec::new();
    for item in settings.take_written("tests").iter().flat_map(Node::items) {
        check_all(item, "name assert sql severity description", settings.warnings)?;
        let name = settings.within(item, "name", Node::name)?;
        let name = name.ok_or_else(|| item.invalid("a test needs a `name`"))?;
        if tests.iter().any(|test| test.name == name) {
            return Err(item.invalid(format!("two tests are named `{name}`")));
        }
        let check = match (item.get("assert"), item.get("sql")) {
            (Some(assert), None) => TestCheck::Assert(settings.template(assert)?),
            (None, Some(sql)) => TestCheck::Sql(settings.template(sql)?),
            _ => {
                return Err(
                    item.invalid(format!("the test `{name}` needs either `assert` or `sql`"))
                );
            }
        };
        let warn = settings
            .within(item, "severity", |node| node.choice(&[("error", false), ("warn", true)]))?;
        tests.push(ModelTest { name, check, warn: warn.unwrap_or(false) });
    }
    Ok(tests)
}

pub(super) fn retry(settings: &mut Settings<'_>) -> Result<Retry> {
    let usual = Retry::default();
    let Some(block) = settings.take("retry")? else { return Ok(usual) };
    check_all(&block, "attempts delay exponential_backoff if_error_matches", settings.warnings)?;
    let pattern = |item: &Node| {
        let text = item.text()?;
        regex_lite::Regex::new(&text)
            .map_err(|why| item.invalid(format!("{text:?} is not a regular expression: {why}")))
    };
    let patterns = block.get("if_error_matches").into_iter().flat_map(Node::items);
    let doubles = block.read("exponential_backoff", Node::flag)?;
    Ok(Retry {
        attempts: block.read("attempts", Node::count)?.unwrap_or(usual.attempts).max(1),
        delay: block.read("delay", Node::duration)?.unwrap_or(usual.delay),
        exponential_backoff: doubles.unwrap_or(usual.exponential_backoff),
        if_error_matches: patterns.map(pattern).collect::<Result<_>>()?,
    })
}
