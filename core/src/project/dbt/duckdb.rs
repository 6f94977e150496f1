//! Writes the extensions, secrets, attachments and settings of a DuckDB profile as SQL.

use serde_json::Value as Json;

use super::{entries, flag, items, text};
use crate::project::keys::is_among;

/// The statements that one key of the profile stands for.
pub(super) fn statements(key: &str, value: &Json) -> Vec<String> {
    let string =
        |value: &Json| format!("'{}'", text(value).unwrap_or_default().replace('\'', "''"));
    let word = |value: &Json| text(value).unwrap_or_default();
    let each = items(value).iter();
    match key {
        "extensions" => each
            .flat_map(|it| {
                let name = string(it.get("name").unwrap_or(it));
                let from = text(&it["repo"]).map(|repo| {
                    format!(" FROM {}", if repo.contains('/') { string(&it["repo"]) } else { repo })
                });
                [format!("INSTALL {name}{}", from.unwrap_or_default()), format!("LOAD {name}")]
            })
            .collect(),
        "secrets" => (each.enumerate())
            .map(|(at, it)| {
                let options = entries(it).filter(|(key, _)| !is_among(key, "name persistent"));
                let options = options.map(|(key, value)| {
                    format!(
                        "{key} {}",
                        if is_among(key, "type provider") { word(value) } else { string(value) }
                    )
                });
                let name = text(&it["name"]).unwrap_or_else(|| format!("profile_secret_{at}"));
                format!("CREATE OR REPLACE SECRET {name} ({})", Vec::from_iter(options).join(", "))
            })
            .collect(),
        "attach" => each
            .map(|it| {
                let alias =
                    text(&it["alias"]).map(|alias| format!(" AS {alias}")).unwrap_or_default();
                let named = ["type", "secret"]
                    .into_iter()
                    .filter_map(|key| Some(format!("{key} {}", text(&it[key])?)));
                let others =
                    entries(&it["options"]).map(|(key, value)| format!("{key} {}", string(value)));
                let mode = (flag(&it["read_only"]) == Some(true)).then(|| "READ_ONLY".to_owned());
                let options = Vec::from_iter(named.chain(others).chain(mode)).join(", ");
                let options = if options.is_empty() { options } else { format!(" ({options})") };
                format!("ATTACH IF NOT EXISTS {}{alias}{options}", string(&it["path"]))
            })
            .collect(),
        "init_sql" => each.map(word).collect(),
        _ => entries(value)
            .filter(|(name, _)| *name != "autoinstall_known_extensions")
            .map(|(name, value)| format!("SET {name} = {}", string(value)))
            .collect(),
    }
}
