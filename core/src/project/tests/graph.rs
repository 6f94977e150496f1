use super::*;

fn build(files: &Files) -> Result<Graph> {
    Graph::build(files, &|_| Some("main".into()))
}

fn names(files: &Files, models: &[usize]) -> String {
    Vec::from_iter(models.iter().map(|at| files.models[*at].name.as_str())).join(" ")
}

/// The parents of the model `z`, written at `path`, in a project that has `a`, `b` and `c`.
fn parents(path: &str, text: &str) -> String {
    let macros = "{% macro from_c() %}{% if false %}{{ ref('c') }}{% endif %}{% endmacro %}";
    let others = ["models/a.sql", "models/b.sql", "models/c.sql"].map(|path| (path, "select 1"));
    let files = project(&[&others[..], &[("macros/m.sql", macros), (path, text)]].concat()).load();
    names(&files, build(&files).unwrap().parents(3))
}

#[test]
fn dependencies_come_from_every_branch() {
    let cases = [
        (
            "from {{ ref('a') }} {% if target.name == 'x' %}join b{% else %}join C{% endif %}",
            "a b c",
        ),
        ("{% for m in ['a', 'b'] %}from {{ ref(m) }}{% endfor %}", "a b"),
        ("from {{ var('t', 'b') }} {{ from_c() }}", "b c"),
        ("with a as (select 1) from a, other.b, main.c, z, {{ this }}", "c"),
        ("{# {{ ref('a') }} #} select 'from b' -- from c", ""),
    ];
    for (sql, expected) in cases {
        assert_eq!(parents("models/z.sql", sql), expected, "{sql}");
    }
    let model = "incremental: true\nrefs: [a]\nstate: {sql: from b}\npartitions: {sql: 'from {{ ref \"c\" }}'}\nsql: from z";
    assert_eq!(parents("models/z.yaml", model), "a b c");
}

#[test]
fn a_bare_name_means_a_model_only_on_the_same_connector() {
    assert_eq!(parents("models/z.yaml", "connector: app\nsql: from a"), "");
}

#[test]
fn a_test_orders_models_unless_that_makes_a_cycle() {
    assert_eq!(parents("models/z.yaml", "sql: a\ntests: [{name: t, sql: from b}]"), "b");
    let files = project(&[
        ("models/a.yaml", "sql: a\ntests: [{name: t, sql: from b}]"),
        ("models/b.sql", "from a"),
        ("tests/t.sql", "from {{ ref('a') }}, b"),
    ])
    .load();
    let graph = build(&files).unwrap();
    assert_eq!((graph.parents(0), graph.test_parents(0)), (&[][..], &[0, 1][..]));
}

#[test]
fn the_default_schema_is_asked_for_only_when_it_decides_something() {
    let files =
        project(&[("models/a.sql", "from raw.a, raw.x"), ("models/b.sql", "from a")]).load();
    let graph = Graph::build(&files, &|_| panic!("the schema was asked for")).unwrap();
    assert_eq!(graph.parents(1), [0]);
}

#[test]
fn a_graph_that_cannot_run_is_refused() {
    let refused = |files: &[(&str, &str)], error| fails(build(&project(files).load()), error);
    refused(
        &[("models/a.sql", "from b"), ("models/b.sql", "from c"), ("models/c.sql", "from b")],
        "b → c → b",
    );
    refused(
        &[("models/a.sql", "\nfrom {{ ref('ordrs') }}"), ("models/orders.sql", "a")],
        "a.sql:2: there is no model `ordrs`\nhint: did you mean `orders`?",
    );
    refused(
        &[("models/a.sql", "{{ ref('b') }}"), ("models/b.sql", "-- enabled: false\nb")],
        "not enabled",
    );
    refused(
        &[("models/a.sql", "a"), ("models/b.sql", "-- alias: A\n-- schema: main\nb")],
        "both write the table",
    );
}

#[test]
fn selectors_choose_models_in_dependency_order() {
    let files = project(&[
        ("models/staging/stg_b.sql", "-- tags: daily, raw\nselect 1"),
        ("models/staging/stg_a.sql", "select 1"),
        ("models/orders.sql", "-- tags: daily\nfrom stg_b"),
        ("models/kpi.sql", "from orders"),
    ])
    .load();
    let graph = build(&files).unwrap();
    let select = |select: &[&str], exclude: &[&str]| {
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(ToString::to_string));
        graph.select(&files, &owned(select), &owned(exclude)).map(|chosen| names(&files, &chosen))
    };
    let cases = [
        ("Orders", "orders"),
        ("+orders", "stg_b orders"),
        ("orders+", "orders kpi"),
        ("+orders+", "stg_b orders kpi"),
        ("tag:daily", "stg_b orders"),
        ("staging", "stg_a stg_b"),
        ("./models/staging/", "stg_a stg_b"),
        ("stg_*+", "stg_a stg_b orders kpi"),
        ("kpi stg_a", "stg_a kpi"),
        ("staging,tag:daily", "stg_b"),
    ];
    for (selector, expected) in cases {
        assert_eq!(select(&[selector], &[]).unwrap(), expected, "{selector}");
    }
    assert_eq!(select(&[], &["orders+"]).unwrap(), "stg_a stg_b");
    fails(
        select(&["kpi", "+ordrs"], &[]),
        "no model matches `+ordrs`\nhint: did you mean `orders`?",
    );
    fails(select(&[], &["tag:dayly"]), "did you mean `tag:daily`?");
    for nothing in ["", "+", "[", "kpi,orders", "x*"] {
        assert_eq!(select(&[nothing], &[]).unwrap_err().kind(), crate::ErrorKind::Usage);
    }
}

#[test]
fn a_chain_of_two_thousand_models_is_ordered() {
    let project = project(&[("models/m2000.sql", "select 1")]);
    for at in 0..2000 {
        let sql = format!(
            "{{{{ config(materialized='incremental', unique_key='id') }}}}\nfrom {{{{ ref('m{:04}') }}}}",
            at + 1
        );
        project.write(&format!("models/m{at:04}.sql"), sql);
    }
    let files = project.load();
    let order = build(&files).unwrap().select(&files, &["+m0000".into()], &[]).unwrap();
    assert!(order.into_iter().eq((0..=2000).rev()));
}
