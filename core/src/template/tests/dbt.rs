//! Python's habits, and the rules of dbt's macros. Each expected text is what Jinja gives in Python.

use crate::template::dbt::{Dialect, Kind, Macros, Resource, Settings, blocks};
use crate::{Location, Result};

/// What a template gives, as the body of a macro that stands beside `others`.
fn rendered_with(others: &str, template: &str) -> Result<String> {
    let file = Location::new("macros/m.sql", None);
    let text = format!("{{% macro main() %}}{template}{{% endmacro %}}\n{others}");
    let mut macros = Macros::built_in("")?;
    macros.add_blocks("shop", &blocks(&text, &file)?)?;
    let settings = Settings { root: "shop".into(), driver: "duckdb".into(), ..Settings::default() };
    let result = Dialect::new(settings, macros)?.call(
        &Resource::new(Kind::Model, "shop", "m", file),
        "main",
        &[],
    )?;
    Ok(result.as_str().unwrap_or_default().to_owned())
}

#[track_caller]
fn gives(cases: &[(&str, &str)]) {
    for (template, expected) in cases {
        assert_eq!(rendered_with("", template).as_deref(), Ok(*expected), "{template}");
    }
}

#[test]
fn lists_and_dictionaries_change_in_place() {
    gives(&[
        ("{% set a = [1] %}{% set b = a %}{% do b.append(2) %}{{ a }}", "[1, 2]"),
        ("{% set a = [1] %}{% set b = a + [2] %}{% do a.append(3) %}{{ b }}", "[1, 2]"),
        (
            "{% set d = {'k': []} %}{% do d.k.extend('ab') %}{% do d.update(z=none) %}{{ d }}",
            "{'k': ['a', 'b'], 'z': None}",
        ),
        (
            "{% set a = [] %}{% for n in [3, 1] %}{{ a.insert(0, n) }}{% endfor %}{{ a.pop() }}{{ a }}",
            "NoneNone3[1]",
        ),
        (
            "{% set a = [2, 1] | sort %}{% do a.remove(1) %}{{ a }}{{ 'a.b'.split('.').pop() }}",
            "[2]b",
        ),
        (
            "{% set d = {} %}{% do d.setdefault('k', []).append(1) %}{{ d.get('k') }}{{ d.get('x') }}",
            "[1]None",
        ),
        (
            "{% set n = namespace(a='x' | list) %}{% do n.a.append(1) %}{{ n.a }}{{ 1 is in [1] }}",
            "['x', 1]True",
        ),
        (
            "{% for d in [{'a': 1}] %}{% do d.update({'b': 2}) %}{{ d }}{% endfor %}{{ dict([(1, 2)]) }}",
            "{'a': 1, 'b': 2}{1: 2}",
        ),
        ("{% set d = {} %}{% do d.update({this: 1}) %}{{ d[this] }}", "1"),
    ]);
}

#[test]
fn operators_keep_their_precedence() {
    gives(&[
        (
            "{{ 10 - 2 - 3 }} {{ 2 + 3 * 4 }} {{ 2 * 7 % 4 }} {{ 7 % 4 * 2 }} {{ -7 % 3 }} {{ 9 % 2 ** 2 }}",
            "5 14 2 6 2 1",
        ),
        (
            "{{ 1 - -1 }} {{ 1e-1 + 1 }} {{ (1 + 2) * 3 }} {{ [1, 2, 3][1 + 1:] }} {{ 7 // 2 + 1 }}",
            "2 1.1 9 [3] 4",
        ),
        (
            "{{ 'a' + 'b' | upper }} {{ 1 + 1 if 2 - 2 else 3 + 3 }} {{ not 1 - 1 }} {{ 1 + 1 in [2] }}",
            "aB 6 True True",
        ),
        (
            "{{ '%s-%02d' % ('a', 3) }} {{ 'x' ~ '%s' % 1 ~ 'y' }} {{ '%(k)s' % {'k': 2} }}",
            "a-03 x1y 2",
        ),
        (
            "{% for n in [1] + [2] if n + 1 > 2 %}{{ n }}{% endfor %}{% if 1 + 1 == 2: %}!{% endif %}",
            "2!",
        ),
    ]);
}

#[test]
fn texts_times_and_patterns_work_as_in_python() {
    gives(&[
        (
            "{{ 'a.b.c'.rsplit('.', 1) }} {{ '7'.zfill(3) }} {{ 'a=b'.partition('=') }}",
            "['a.b', 'c'] 007 ('a', '=', 'b')",
        ),
        (
            "{{ 'a' is iterable }} {{ none is iterable }} {{ 'a' is sequence }} {{ nothing }}|",
            "True False True |",
        ),
        (
            "{{ 'x' | int }} {{ '' | default('d', true) }} {{ none | default('d') }} {{ '3' | as_number ~ 1 }}",
            "0 d None 31",
        ),
        (
            r#"{{ tojson({'b': [1, 'é'], 'a': none}) }} {{ fromjson('{"a": 1}').a }}"#,
            r#"{"b": [1, "\u00e9"], "a": null} 1"#,
        ),
        (
            r"{{ modules.re.sub('(a)(?=b)', '\\1_', 'ab ac') }} {{ modules.re.findall('\\d', 'a1b2') }}",
            "a_b ac ['1', '2']",
        ),
        (
            "{{ modules.re.match('b', 'ab') }} {{ modules.re.search('B', 'ab', modules.re.I).start() }}",
            "None 1",
        ),
        (
            "{% set d = modules.datetime %}{{ d.date(2024, 3, 1) - d.timedelta(days=1) }} {{ (d.date(2024, 3, 1) - d.date(2024, 2, 1)).days }}",
            "2024-02-29 29",
        ),
        (
            "{% set t = modules.datetime.datetime(2024, 7, 1, 12, tzinfo=modules.pytz.utc) %}\
             {{ t.astimezone(modules.pytz.timezone('Europe/Paris')) }} {{ t < t.replace(year=9999, month=12, day=31) }}",
            "2024-07-01 14:00:00+02:00 True",
        ),
    ]);
}

#[test]
fn a_macro_returns_values_and_takes_any_arguments() {
    let others = "{% macro pair(a, b=a + 1) %}ignored{% for n in [1] %}{{ return([a, b]) }}{% endfor %}{% endmacro %}
        {% macro rest(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}
        {% macro add(items) %}{% do items.append(1) %}{% endmacro %}
        {% macro loud() %}{{ caller() | upper }}{% endmacro %}
        {% macro default__pick() %}usual{% endmacro %}{% macro duckdb__pick() %}own{% endmacro %}
        {% macro duckdb__length(text) %}len({{ text }}){% endmacro %}";
    let template = "{{ pair(1) }}{{ shop.pair(b=5, a=0) }} {{ rest(1, 2, k=3) }} {% set a = [] %}{{ add(a) }}{{ a }} \
        {% call loud() %}hi{% endcall %} {{ adapter.dispatch('pick', 'shop')() }} {{ dbt.length('x') }}";
    assert_eq!(
        rendered_with(others, template).unwrap(),
        "[1, 2][0, 5] (2,){'k': 3} [1] HI own len(x)"
    );
}

#[test]
fn an_error_names_the_line_of_the_macro() {
    let others = "\n{% macro broken(a,\n b=1) -%}\n\n{{ exceptions.raise_compiler_error('no good') }}{% endmacro %}";
    assert_eq!(
        rendered_with(others, "{{ broken(1) }}").unwrap_err().to_string(),
        "macros/m.sql:6: no good"
    );
    let unsupported = rendered_with("", "\n{{ adapter.parse_index({}) }}").unwrap_err();
    assert_eq!(unsupported.to_string(), "macros/m.sql:2: `adapter.parse_index` is not supported");
}

#[test]
fn a_template_that_runs_away_is_stopped() {
    let failure = |template: &'static str| {
        let thread = std::thread::Builder::new().stack_size(16 << 20);
        thread
            .spawn(move || rendered_with("", template))
            .unwrap()
            .join()
            .unwrap()
            .unwrap_err()
            .to_string()
    };
    assert!(failure("{{ main() }}").contains("runs away"));
    assert!(failure("{% set a = [] %}{% do a.append([a]) %}").contains("cannot hold itself"));
    let nests =
        "{% set n = namespace(a=[]) %}{% for _ in range(9999) %}{% set n.a = [n.a] %}{% endfor %}";
    assert!(failure(nests).contains("nests too deeply"));
    let doubles = "{% set n = namespace(a='x') %}{% for _ in range(99) %}{% set n.a = n.a + n.a %}{% endfor %}";
    assert!(failure(doubles).contains("runs away"));
    for wide in [
        "{{ '{0:>8.2147483648f}'.format(1.5) }}",
        "{{ '%(k)-2147483648s' % {'k': 1} }}",
        "{{ '%999999999s' | format(1) }}",
    ] {
        assert!(failure(wide).contains("runs away"));
    }
    gives(&[
        ("{{ '%s%02d' | format('a', 1) }} {{ '%(k)s' | format(k=2) }}", "a01 2"),
        (
            "{{ '%%9999999999 %d9999999999' % 1 }} {{ '{{:9999999999}} {}:9999999999'.format(1) }}",
            "%9999999999 19999999999 {:9999999999} 1:9999999999",
        ),
    ]);
}

#[test]
fn a_format_or_a_replacement_that_cannot_be_filled_in_is_refused() {
    for (template, why) in [
        ("{{ '%(é)s' % {'é': 1} }}", "must be in ASCII"),
        ("{{ '{0[a][é]}'.format({}) }}", "must be in ASCII"),
        (r"{{ modules.re.sub('(a)', '\\g<18446744073709551615>', 'a') }}", "has no group 1844"),
    ] {
        assert!(rendered_with("", template).unwrap_err().to_string().contains(why), "{template}");
    }
    gives(&[(
        "{{ '%%(é) %s' % 'é' }} {{ '{{[é]}} {0[a]:é>3} [é]'.format({'a': 1}) }}",
        "%(é) é {[é]} éé1 [é]",
    )]);
    super::fails(super::first_run().jinja("{{ '%(é)s' | format(a=1) }}"), "must be in ASCII");
}

#[test]
fn a_slice_may_have_the_least_integer_as_its_step() {
    gives(&[("{{ 'abc'[::(-9223372036854775807 - 1)] }}", "c")]);
}
