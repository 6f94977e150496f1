use super::*;

const MACROS: &str = "{% macro cents(column) -%}
  {{ scaled(column, 100) }}
{%- endmacro %}
Text between macros is left out.
{% macro scaled(column, by=1) %}{{ column }} / {{ by }}{% endmacro %}
{% macro broken() %}
{{ nothing }}{% endmacro %}
{% macro again() %}{{ again() }}{% endmacro %}
{% macro newer() %}{% if is_incremental() %}> (from {{ this }}){% endif %}{% endmacro %}";

#[test]
fn the_incremental_branch_reads_the_table() {
    let sql =
        "FROM r{% if is_incremental() %} WHERE a > (SELECT MAX(a) FROM {{ this }}){% endif %}";
    assert_eq!(first_run().jinja(sql), "FROM r");
    assert_eq!(state(1).jinja(sql), "FROM r WHERE a > (SELECT MAX(a) FROM main.own)");
}

#[test]
fn names_targets_and_variables_are_known() {
    let cases = [
        ("{{ ref('a') }} {{ ref('b_' ~ var('region')) | upper }}", "main.a MAIN.B_EU"),
        ("{{ source('raw', 'users') }} {{ source('raw', 'a b') }}", "raw.users raw.\"a b\""),
        ("{{ var('days') + 1 }} {{ var('x', 2) }} {{ var('x', default=3) }}", "4 2 3"),
        ("{{ env_var('NOPE', 'a') }} {{ target.name }}", "a dev"),
        ("{% if var('full') %}a{% endif %}{{ 'b' if false }}{# c #}", ""),
        ("{% raw %}'{{1,2},{3}}'{% endraw %}", "'{{1,2},{3}}'"),
        ("{% for k, v in {'z': 1, 'a': 2}.items() %}{{ k }}{{ v }}{% endfor %}", "z1a2"),
        ("{{ ', '.join(['a', 'b']) }} {{ 'A'.lower() }} {{ ('a', 1) }}", "a, b a ('a', 1)"),
        ("{{ 'a b' | replace(' ', '_') }} {{ ['b', 'a'] | sort(reverse=true) | first }}", "a_b b"),
    ];
    for (template, sql) in cases {
        assert_eq!(first_run().jinja(template), sql);
    }
}

#[test]
fn macros_call_each_other_and_see_the_run() {
    let given = state(1).with_macros(MACROS);
    assert_eq!(given.jinja("{{ cents('a') }} {{ newer() }}"), "a / 100 > (from main.own)");
    let template = parse("{{ newer() }}", Language::Jinja).unwrap();
    assert!(given.renderer.has_incremental_condition(&template));
}

#[test]
fn a_template_is_evaluated_once() {
    // Each `ref` needs the answer to the one before it, and the last needs `this`.
    let text = "{% set n = namespace(v='a') %}{% for _ in range(20) %}{% set n.v = next(n.v) %}\
                {% endfor %}{{ ref('b' if this ~ '' == 'main.own' else 'wrong') }} {{ ref('b') }}";
    let given = first_run().with_macros("{% macro next(name) %}{{ ref(name) }}{% endmacro %}");
    let (template, asked) = (parse(text, Language::Jinja).unwrap(), Tables::default());
    assert_eq!(given.renderer.render(&template, &Scope::bare(&asked)).unwrap(), "main.b main.b");
    let chain = (0..20).map(|length| "main.".repeat(length) + "a");
    assert_eq!(asked.0.take(), Vec::from_iter(chain.chain(["own", "b", "b"].map(String::from))));
}

#[test]
fn a_macro_is_compiled_once_and_only_if_it_is_called() {
    let given = first_run().with_macros(MACROS);
    let compiled = |text| {
        assert_eq!(given.jinja(text), "a / 100");
        let templates = given.renderer.macros.environment(false).templates();
        std::collections::BTreeSet::from_iter(templates.map(|(_, it)| it.source().as_ptr()))
    };
    let first = compiled("{{ cents('a') }}");
    assert_eq!(first.len(), 2);
    assert_eq!(compiled("{{ cents(column='a') }}{% if false %}{{ broken() }}{% endif %}"), first);
}

#[test]
fn a_macro_takes_a_block_and_sees_the_variables_at_the_top_of_its_caller() {
    let given = state("eu").with_macros(
        "{% macro wrap(v) %}{{ unit }}({{ caller() }} {{ v == 'eu' }}){% endmacro %}
         {% macro ping(n) %}{{ pong(n - 1) if n }}{% endmacro %}
         {% macro pong(n) %}.{{ ping(n) }}{% endmacro %}
         {% macro invalid() %}\n{% if %}{% endif %}{% endmacro %}",
    );
    let text = "{% set unit = 'm' %}{% call wrap(state.x) %}{{ ping(2) }}{% endcall %}";
    assert_eq!(given.jinja(text), "m(.. true)");
    assert_eq!(given.jinja("{{ ping(7) }}"), ".......");
    fails(given.jinja("{{ ping(99) }}"), "recursion");
    fails(given.jinja("{{ invalid() }}"), "macros/all.sql:5: the template is not valid");
}

#[test]
fn errors_have_their_file_and_line() {
    let given = first_run().with_macros(MACROS);
    let cases = [
        (
            "\n{{ var('regoin') }}",
            "m.sql:2: the variable `regoin` is not set; did you mean `region`?",
        ),
        ("{{ cents('a') }}\n\n{{ nothing }}", "m.sql:3: undefined value: `nothing`"),
        ("{{ cents('a') }}{{ nothing }}", "m.sql:1: undefined value"),
        ("{{ broken() }}", "macros/all.sql:7: undefined value"),
        ("{% if nothing %}{% endif %}", "undefined value"),
        ("\n{% if %}{% endif %}", "m.sql:2: the template is not valid"),
        ("{{ ref('elsewhere') }}", "m.sql:1: it is on another connector"),
        ("{{ run_query('a') }}", "run_query"),
        ("{{ var('x', none) }}", "cannot be printed"),
    ];
    for (template, error) in cases {
        fails(given.jinja(template), error);
    }
}

#[test]
fn a_template_that_runs_away_is_refused() {
    let given = first_run().with_macros(MACROS);
    let cases = [
        ("{{ again() }}".to_owned(), "recursion"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".into(),
            "runs away",
        ),
        ("{{ 'a' * 99999999 }}".into(), "runs away"),
        (format!("{{{{ 1{} }}}}", " + a".repeat(100_000)), "too long"),
        (format!("{{{{ {}1 }}}}", "[".repeat(100_000)), "too deeply"),
        ("{% if true %}".repeat(1_000), "too deeply"),
    ];
    for (template, error) in cases {
        fails(given.jinja(&template), error);
    }
}

#[test]
fn what_the_limits_allow_fits_on_the_stack() {
    let deep = format!(
        "{}{{{{ {}1{} }}}}{}",
        "{% if true %}".repeat(63),
        "(".repeat(20),
        ")".repeat(20),
        "{% endif %}".repeat(63)
    );
    let long = format!("{{% set a = 1 %}}{{{{ 1{} }}}}", " * a".repeat(120));
    for template in [deep, long] {
        assert_eq!(first_run().jinja(&template), "1");
    }
}

#[test]
fn a_loop_cannot_build_a_value_that_overflows_the_stack() {
    let looped = |next: &str| {
        first_run().jinja(&format!(
            "{{% set n = namespace(v=[1]) %}}{{% for _ in range(30000) %}}\
             {{% set n.v = {next} %}}{{% endfor %}}{{{{ n.v | length }}}}"
        ))
    };
    for next in ["[n.v]", "{'a': n.v}", "n", "namespace(v=n.v)"] {
        fails(looped(next), "nests too deeply");
    }
    for next in ["n.v + []", "n.v[:]", "n.v | chain([])", "n.v | reverse"] {
        let outcome = looped(next);
        assert!(outcome == "1" || outcome.contains("runs away"), "{next}: {outcome}");
    }
    let sets = "{% set a, b = 1, 2 %}{% set c | indent(width=2) %}c{% endset %}{{ a + b }}{{ c }}";
    assert_eq!(first_run().jinja(sets), "3c");
}

#[test]
fn a_text_is_read_in_the_language_that_it_shows() {
    assert_eq!(first_run().go("{{ ref('a') }}"), "main.a");
    assert_eq!(first_run().jinja("{{ if dev }}{{ ref \"a\" }}{{ end }}"), "main.a");
    assert_eq!(first_run().go("a LIKE '{%' {{ this }}"), "a LIKE '{%' main.own");
}
