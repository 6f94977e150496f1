//! Checks that the JSON Schemas for editors list the same keys that the code reads.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::project::manifest::Kind;
use crate::project::{batches, export, follow, freshness, mirror, refresh, settings, webhooks};

#[track_caller]
fn has_keys(schema: &Value, keys: &str) {
    let described = schema["properties"].as_object().unwrap().keys().map(String::as_str);
    assert_eq!(BTreeSet::from_iter(described), BTreeSet::from_iter(keys.split(' ')));
}

#[test]
fn the_schemas_describe_every_key_and_no_other() {
    let parse = |text| serde_json::from_str::<Value>(text).unwrap();
    let model = &parse(include_str!("../../../../schemas/model.json"))["definitions"]["model"];
    has_keys(model, &format!("{} dev prod targets", settings::TOP));
    has_keys(&model["properties"]["output"]["anyOf"][1], settings::OUTPUT);
    has_keys(&model["properties"]["snapshot"], settings::SNAPSHOT);
    has_keys(&model["properties"]["refresh"], refresh::KEYS);
    has_keys(&model["properties"]["follow"], follow::KEYS);
    has_keys(&model["properties"]["batches"], batches::KEYS);
    has_keys(&model["properties"]["freshness"]["anyOf"][1], freshness::KEYS);
    has_keys(&model["properties"]["export"]["anyOf"][1], export::KEYS);
    let block = &model["properties"]["mirror"];
    has_keys(block, mirror::KEYS);
    has_keys(&block["properties"]["options"]["additionalProperties"], mirror::TABLE_KEYS);
    let project = parse(include_str!("../../../../schemas/project.json"));
    has_keys(&project, &format!("{} dev prod targets", Kind::Alluvia.keys()));
    has_keys(&project["properties"]["webhooks"]["items"], webhooks::KEYS);
}
