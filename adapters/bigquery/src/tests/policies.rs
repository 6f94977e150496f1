//! Row access policies and policy tags, which a full build must not drop.

use alluvia_plugin_sdk::Trial;
use alluvia_plugin_sdk::http::Method;

use super::steps::{create, replace};
use super::*;
use crate::api::wire::TableRef;
use crate::catalog;

fn policies(client: &Client) -> Vec<String> {
    let (api, name) = (client.session.api().unwrap(), client.name("t"));
    catalog::policies::of(&api, &name, &catalog::table(&api, &name).unwrap().unwrap()).unwrap()
}

/// Makes `t` with a policy on its rows and a tag on `id`, and two stages for it.
fn guard(client: &mut Client) {
    let schema = client.name("t").schema.unwrap();
    let mut trial = Trial::new(&client.adapter, &client.host, schema).unwrap();
    let (table, api) =
        (crate::assumptions::guarded(&mut trial, "t").unwrap(), client.session.api().unwrap());
    let fields = json!([{"name": "id", "type": "INTEGER", "policyTags": {"names": ["pii"]}},
        {"name": "day", "type": "DATE"}]);
    let url = api.config.url(&TableRef::new(Emulator::PROJECT, &table).unwrap().path());
    let body = json!({"schema": {"fields": fields}});
    api.fetch::<Json>(|http| http.request(Method::PATCH, &url).json(&body)).unwrap();
    create(client, "alike", "SELECT 1 AS id, CURRENT_DATE() AS day", json!({})).unwrap();
    create(client, "other", "SELECT 2 AS id", json!({})).unwrap();
}

#[test]
fn policies_survive_a_full_build_or_it_is_refused_naming_them() {
    let mut client = Client::emulated(json!({}));
    guard(&mut client);
    let both = ["the row access policy `all_rows`", "the policy tag of the column `id`"];
    let error = replace(&mut client, "other").unwrap_err();
    assert!(error.message.ends_with(&both.join(", ")), "{error}");
    assert_eq!(client.show("SELECT id FROM t"), "7");
    replace(&mut client, "alike").unwrap();
    assert_eq!(client.show("SELECT id FROM t"), "1");
    assert_eq!(policies(&client), both);
}

#[test]
fn a_guarded_table_is_not_copied_to_another_name() {
    let mut client = Client::emulated(json!({}));
    guard(&mut client);
    let (api, renamed) = (client.session.api().unwrap(), client.name("renamed"));
    let error =
        catalog::replace(&api, &renamed, &client.name("t"), &Default::default()).unwrap_err();
    assert!(error.message.contains("might lose the row access policy"), "{error}");
    assert!(catalog::table(&api, &renamed).unwrap().is_none());
}

#[test]
fn the_emulator_drops_policies_in_a_copy() {
    let mut client = Client::emulated(json!({}));
    guard(&mut client);
    let at = |name| TableRef::new(Emulator::PROJECT, &client.name(name)).unwrap();
    let copy = json!({"sourceTables": [at("alike")], "destinationTable": at("t"), "writeDisposition": "WRITE_TRUNCATE"});
    let api = client.session.api().unwrap();
    crate::api::jobs::run(&api, &Default::default(), &json!({"copy": copy})).unwrap();
    assert_eq!(policies(&client), [""; 0]);
}

#[test]
fn an_account_that_may_not_list_policies_learns_of_them_from_a_dry_run() {
    for (rows, statistics, is_guarded) in [
        (1, json!({"totalBytesProcessed": "8"}), false),
        (1, json!({"totalBytesProcessed": "0"}), true),
        (0, json!({"totalBytesProcessed": "0"}), false),
        (0, json!({}), true),
        (
            1,
            json!({"totalBytesProcessed": "8", "rowLevelSecurityStatistics": {"rowLevelSecurityApplied": true}}),
            true,
        ),
    ] {
        let (mut client, _server) = Client::intercepted(move |request| {
            if request.json()["configuration"]["dryRun"] == true {
                return Some(Reply::json(json!({"statistics": statistics})));
            }
            request.path.ends_with("/rowAccessPolicies").then(|| refusal(403, "accessDenied", "no"))
        });
        client.run(&format!("CREATE TABLE t AS SELECT 1 AS id LIMIT {rows}"));
        client.run("CREATE TABLE other AS SELECT 'a' AS name");
        let refusal = replace(&mut client, "other").err();
        assert_eq!(
            refusal.map(|it| it.message.ends_with("row access policies")),
            is_guarded.then_some(true)
        );
    }
}

#[test]
fn each_way_to_guard_a_column_is_found() {
    let (client, _server) = Client::intercepted(|request| {
        let fields = json!([{"name": "a", "dataPolicyList": {"dataPolicies": [{"name": "mask"}]}},
            {"name": "b", "dataGovernanceTagsInfo": {"dataGovernanceTags": {"org/pii": "high"}}},
            {"name": "c", "dataPolicyList": {}, "dataGovernanceTagsInfo": {}}]);
        request
            .path
            .contains("/tables/t")
            .then(|| Reply::json(json!({"schema": {"fields": fields}})))
    });
    let both = ["the data policy of the column `a`", "the governance tag of the column `b`"];
    assert_eq!(policies(&client), both);
}
