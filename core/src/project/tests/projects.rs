use serde_json::{Value, json};

use super::*;

fn keys(files: &Files, connector: &str) -> Value {
    files.connector(connector).unwrap().keys.into()
}

const SHOP: &str = "name: shop
connectors:
  app: {driver: postgres, dsn: '${APP_DSN}', schema: '${APP_SCHEMA:-public}'}
vars: {region: eu}
prod:
  connectors: {duckdb: {path: /data/prod.duckdb}}
targets:
  ci: {default_connector: app}
";

#[test]
fn a_connector_is_worked_out_only_when_it_is_used() {
    let shop = project(&[("alluvia.yaml", SHOP)]);
    let files = shop.load();
    assert_eq!(files.connector_names(), ["app", "duckdb"]);
    assert_eq!(keys(&files, "duckdb"), json!({"path": "warehouse.duckdb"}));
    assert_eq!(files.connector("snowflake").unwrap().driver, "snowflake");
    fails(
        files.connector("app"),
        "alluvia.yaml:3: connector `app`: the variable `APP_DSN` is not set",
    );

    let app = shop.env("APP_DSN", "a${b}{{c}}").load().connector("app").unwrap();
    assert_eq!(Value::from(app.keys), json!({"dsn": "a${b}{{c}}", "schema": "public"}));
    assert_eq!(
        (app.driver.as_str(), app.from_environment),
        ("postgres", vec!["a${b}{{c}}".into()])
    );
}

#[test]
fn a_target_is_merged_over_the_project() {
    let shop = |target| project(&[("alluvia.yaml", SHOP)]).target(target);
    assert_eq!(keys(&shop("prod").load(), "duckdb"), json!({"path": "/data/prod.duckdb"}));
    assert_eq!(shop("ci").load().default_connector, "app");
    shop("prd").fails("did you mean `prod`?");
    assert_eq!(shop("qa").try_load().err().unwrap().kind(), crate::ErrorKind::Usage);
}

#[test]
fn a_variable_comes_from_the_flag_the_environment_dotenv_or_the_project_in_that_order() {
    let model = ("models/m.yaml", "sql: a\noutput: {table: '{{ .env.region }}'}");
    let shop = project(&[("alluvia.yaml", SHOP), model]);
    assert_eq!(shop.model().table, "eu".into());
    shop.write(".env", "region=file");
    assert_eq!(shop.model().table, "file".into());
    let mut shop = shop.env("region", "real");
    assert_eq!(shop.model().table, "real".into());
    shop.options.vars.insert("region".into(), "flag".into());
    assert_eq!(shop.model().table, "flag".into());
}

#[test]
fn dotenv_values_are_kept_exactly() {
    let text = "# note\nexport A=pa$word\\x # why\nB = 'one ${A}\n#two'\nC=\"${A}\\n\\\"\" # c\nD=\nE=host=a user=b#c";
    let values = dotenv::parse(text, &BTreeMap::new()).unwrap();
    let expected = ["pa$word\\x", "one ${A}\n#two", "pa$word\\x\n\"", "", "host=a user=b#c"];
    assert_eq!(Vec::from_iter(values.values()), expected);
    for broken in ["\nhunter2", "\nA='hunter2", "\nA='a' hunter2", "\nhunter2 b=c"] {
        let error = dotenv::parse(broken, &BTreeMap::new()).unwrap_err().to_string();
        assert!(error.starts_with(".env:2: ") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn secrets_are_those_that_the_project_could_print() {
    let files = project(&[
        ("alluvia.yaml", "vars: {api_token: from-vars, sort_key: id}"),
        (".env", "DB_PASSWORD=from-file\nREGION=eu"),
        ("models/m.sql", "select '{{ env_var(\"S3_KEY\") }}'"),
    ])
    .env("S3_KEY", "from-env")
    .env("PGPASSWORD", "postgres")
    .load();
    assert_eq!(files.secret_values(), ["from-env", "from-file", "from-vars"]);
}

#[test]
fn a_rill_project_is_read_from_any_folder() {
    let rill = project(&[
        (
            "rill.yaml",
            "compiler: rillv1\nolap_connector: lake\nenv: {who: me}\nmodels: {materialize: true}\nignore_paths: [/old]",
        ),
        ("connectors/lake.yaml", "type: connector\ndriver: duckdb\nmanaged: true"),
        (
            "connectors/pg.yaml",
            "type: connector\ndriver: postgres\nuser: '{{ .env.who }}-${who}'\nmode: read\nhost: a\ndev: {host: b}",
        ),
        (".env", "connector.pg.password=hunter2"),
        ("deep/down/a.sql", "-- @materialize: false\n-- @output.table: t\nselect {{ .env.who }}"),
        ("models/b.sql", "select 1"),
        ("sources/c.yaml", "connector: pg\nsql: select 1"),
        ("other/d.yaml", "type: model\nname: e\nsql: select 1"),
        ("old/f.sql", "select 1"),
        ("metrics/m.yaml", "type: metrics_view"),
        ("dashboards/x.yaml", "type: explore"),
        ("compose.yaml", "services: !reset [unclosed"),
    ]);
    let files = rill.warns("skipped 2 resources that are not models: 1 explore, 1 metrics_view");
    let summary = |model: &Model| format!("{} {}", model.fingerprint["materialized"], model.table);
    assert_eq!(
        Vec::from_iter(files.models.iter().map(summary)),
        ["view t", "table b", "table c", "table e"]
    );
    assert_eq!(keys(&files, "lake"), json!({"path": "lake.duckdb"}));
    assert_eq!(
        keys(&files, "pg"),
        json!({"user": "me-me", "mode": "read", "host": "b", "password": "hunter2"})
    );
    let pg = files.connector("pg").unwrap();
    assert_eq!((pg.read_only, pg.from_environment), (true, vec!["hunter2".to_owned()]));
}

#[test]
fn a_kelpmesh_warehouse_becomes_the_default_connector() {
    let text = "name: k\nmodels_path: ./sql\nwarehouse: {type: duckdb, path: k.duckdb, threads: 2}\n\
        target: local\ntargets:\n  local: {path: local.duckdb}\n  \
        live: {type: postgres, database: d, threads: 4, password: \"{{ env_var('PW') }}\"}";
    let kelp = || {
        project(&[("kelpmesh.yml", text), ("sql/m.sql", "select 1"), ("tests/t.sql", "select 0")])
    };
    let files = kelp().load();
    assert_eq!(
        (files.target.as_str(), files.models.len(), files.query_tests.len()),
        ("local", 1, 1)
    );
    assert_eq!(keys(&files, "duckdb"), json!({"path": "local.duckdb", "cpu": 2}));
    let files = kelp().target("live").env("PW", "x").load();
    assert_eq!(files.models[0].output, "postgres");
    assert_eq!(keys(&files, "postgres"), json!({"dbname": "d", "password": "x"}));
    kelp().target("prod").fails("no target `prod`");
}

#[test]
fn sources_are_listed_flat_or_nested() {
    let sql =
        "{{ source('crm', 'users') }} {{ source('shop', 'orders') }} {{ source('shop', 'items') }}";
    let files = project(&[
        ("sources.yml", "sources:\n- {name: crm, table: users, schema_name: raw, database: db}"),
        (
            "models/schema.yml",
            "version: 2\nsources:\n- name: shop\n  tables:\n  - {name: orders, identifier: o2}",
        ),
        ("models/m.sql", sql),
    ])
    .load();
    assert_eq!(
        files.renderer.setting(&files.models[0].sql, None).unwrap(),
        "db.raw.users shop.o2 shop.items"
    );
}

#[test]
fn the_projects_defaults_apply_only_where_they_can() {
    let defaults = "models: {materialize: false, change_mode: patch, output: {on_schema_change: ignore, schema: s}}";
    let model =
        project(&[("alluvia.yaml", defaults), ("models/m.yaml", "connector: app\nsql: a")]).model();
    assert_eq!((model.schema, model.change_mode), (Some("s".into()), ChangeMode::Reset));
}

#[test]
fn a_slip_in_a_connector_is_pointed_out() {
    let declared = ("alluvia.yaml", "connectors: {orders: {driver: postgres}}");
    project(&[declared, ("models/m.yaml", "connector: order\nsql: a")])
        .warns("did you mean `orders`?");
    project(&[("alluvia.yaml", "connectors: {a: {readonly: true}}")])
        .fails("did you mean `read_only`?");
    let files =
        project(&[("alluvia.yaml", "connectors: {a: {password: 'x{{hunter2 @}}'}}")]).load();
    assert!(!format!("{:#}", files.connector("a").err().unwrap()).contains("hunter2"));
}

#[test]
fn the_root_is_the_nearest_project_above() {
    let project = project(&[("models/deep/m.sql", "select 1")]);
    let root = project.folder.path().canonicalize().unwrap();
    assert_eq!(find_root(&root.join("models/deep")).unwrap(), root);
    std::fs::remove_file(root.join("alluvia.yaml")).unwrap();
    project.fails("alluvia init");
}
