//! Damaged SQL and templates give a result or an error, and never a panic.

use alluvia_abi::TableName;
use alluvia_fuzz::survives;

use super::*;
use crate::template::dbt;

const QUERIES: [&str; 8] = [
    "WITH o AS (SELECT DISTINCT a.id, CAST(a.n AS int) AS n, \"é\"\"x\" FROM app.orders a LEFT JOIN [app].[lines] AS l USING (id)) SELECT * FROM o LIMIT 3",
    "SELECT o.*, iff(n > 1, safe_divide(n, (2)), 'a,b') total FROM `db`.app.orders o, unnest(o.tags) t WHERE x IS NOT DISTINCT FROM y -- c",
    "(SELECT max(o.customer) FROM app.orders o JOIN users u ON u.id = o.id WHERE o.id = lines.order_id) + 1",
    "date_trunc('week', CAST(orders.placed_at AS date))::date",
    "INSERT INTO app.orders SELECT now(), extract(day FROM t), $a$ x $a$, E'\\'' FROM read_csv('a/*.csv'); CALL p(1)",
    "UPDATE ONLY orders SET n = age(t) FROM (TABLE users) u; MERGE INTO t USING s ON a = b WHEN MATCHED THEN DELETE; DROP TABLE IF EXISTS a, b",
    "SELECT max(id) AS id, count(*) OVER (PARTITION BY a) /* c */ WHERE a[1] > 0 GROUP BY ALL ORDER BY 1 FETCH FIRST 1 ROW ONLY",
    "FROM {{ ref('orders') }} orders SELECT * EXCLUDE (a) RENAME (b AS c), orders.id UNION ALL SELECT TOP 1 COLUMNS('x') FROM 'f.parquet'",
];

#[test]
fn damaged_sql_never_panics() {
    let table = |name: &str| TableName::new("app", name);
    let respelling = Respelling {
        model: ["orders", "é"].map(String::from),
        table: ["orders", "é"].map(table),
        spelt: ["\"app\".\"orders\"", "\"app\".\"é\""].map(String::from),
        bare_is_own: true,
    };
    let template = parse(QUERIES[7], Language::Jinja).unwrap();
    survives(&QUERIES, |which, sql| {
        Aliases::of(sql).source_of(&"n".into());
        let _ = with_calls_replaced(sql, &|name| name != "as", &mut |call| {
            Some(call.arguments.join("+"))
        });
        with_tables_renamed(sql, |parts| Some(parts.join("_")));
        with_tables_replaced(sql, |it| {
            it.within(Some(&"db".into())).answers_to("orders").then(|| "(x)".into())
        });
        with_implied_from(sql, "t");
        respelling.undo(sql, true, which % 2 == 0);
        Wanted::by(sql, "orders").through(sql).has("id");
        template.origin_of(sql, 0..sql.floor_char_boundary(sql.len() / 2));
        let _ = (reads_clock(sql), written_tables(sql), limits_result(sql), not_row_by_row(sql));
        let _ = (
            Lookup::of(sql),
            references(sql),
            truncated_column(sql),
            crate::template::sql::path_starts(sql),
        );
        // These have no errors, so a text counts as refused if it no longer names the same table.
        let reads = |sql| reads_table(sql, &table("orders"), &respelling.spelt[0], true);
        reads(sql) == reads(QUERIES[which])
    });
}

const HABITS: [&str; 16] = [
    "{% set a = [3, 1] %}{% do a.insert(-1, 2) %}{% do a.extend('ab') %}{{ a.pop(0) }}{{ a[1:9:2] }}{{ a.index(1) }}{% do a.remove(2) %}{{ (a + [0]) * 2 }}",
    "{% set d = {'k': [2, 1]} %}{% do d.update(z=none) %}{% do d.k.sort(reverse=true) %}{{ d.setdefault('n', 1) }}{{ d.pop('z', 0) }}{{ d.items() | list }}{{ dict([(1, 2)]) }}",
    "{{ -7 % 3 }} {{ 9 - 2 ** 2 }} {{ 7 // 2 + 1.5 }} {{ 1 if 2 - 2 else 3 }} {{ '%s-%02d %5.2f' % ('a', 3, 1.5) }} {{ '%(k)s' % {'k': 2} }}",
    "{{ 'é.b.c'.rsplit('.', 1) }} {{ '-7'.zfill(3) }} {{ 'a=b'.partition('=') }} {{ 'aé'.rindex('é') }} {{ 'a'.rjust(4, '*') }} {{ 'abc'[1:-1] }} {{ 'a b'.split(' ', 1) }}",
    "{{ '{!r}'.format('a') }} {{ '{0:>8.2f} {n}'.format(1.5, n=2) }} {{ 'é b'.title().replace('b', 'c', 1).strip('c') }} {{ 'ab'.find('b') }} {{ 'ab'.count('a') }} {{ ', '.join(['a', 'b']) }}",
    "{{ '3' | int(0) }} {{ '1.5' | float | round(2) }} {{ '3' | as_number }} {{ 'é long text here' | truncate(9, true, '..', 0) }} {{ [2, 1] | sort | join(',') }} {{ 'a b' | wordcount }} {{ 'a' | indent(2) }}",
    "{{ range(1, 9, 2) | batch(2) | list }} {{ [1, 2] | slice(2) | list }} {{ [{'a': 1}] | map(attribute='a') | sum }} {{ -1 | abs }} {{ set([1]).union([2]) }} {{ zip([1], 'ab') | list }}",
    r#"{{ tojson({'b': [1, 'é'], 'a': none}, sort_keys=true) }} {{ fromjson('{"a": 1}').a }} {{ toyaml({'a': [1]}) }} {{ fromyaml('a: [1, 2]') }} {{ {'a': 1} | tojson(indent=2) }}"#,
    r"{{ modules.re.sub('(?P<n>é)(?=b)', '\\1_\\g<n>', 'éb ac', 1) }} {{ modules.re.findall('(\\d)(x)?', 'a1b2') }} {{ modules.re.split('(,)\\s*', 'a, b', 2) }}",
    r"{% set m = modules.re.compile('(?<=a)(b{1,2})\\1?|c', modules.re.I).search('éabb') %}{{ m.group(1) }}{{ m.start(0) }}{{ m.groups() }}{{ m.groupdict() }}{{ modules.re.escape('a.') }}",
    "{% set d = modules.datetime %}{{ d.date(2024, 3, 1) - d.timedelta(days=1, hours=2) }} {{ (d.date(9999, 12, 31) - d.date(1, 2, 1)).days }} {{ d.date(2024, 1, 1).isocalendar() }} {{ d.timedelta(1) + d.timedelta(2) }}",
    "{% set t = modules.datetime.datetime(2024, 7, 1, 12, 0, 59, 1, tzinfo=modules.pytz.utc) %}{{ t.astimezone(modules.pytz.timezone('Europe/Paris')) }} {{ t < t.replace(year=9999) }} {{ t.timestamp() }} {{ t.strftime('%Y %-d %3f %z') }}",
    "{% set d = modules.datetime.datetime %}{{ d.strptime('2024-01-31 10:00:00.5 +0100', '%Y-%m-%d %H:%M:%S.%f %z') }} {{ d.fromisoformat('2024-01-31T10:00+01:00').isoformat(' ') }} {{ d.fromtimestamp(86400) }}",
    "{% set r = api.Relation.create(database='d', schema='s', identifier='t') %}{{ r.include(database=false).incorporate(path={'identifier': 'u'}) }} {{ api.Column('c', 'numeric', 1, 10, 2).data_type }} {{ api.Column.from_description('c', 'varchar(10)').string_size() }}",
    "{%- for n in [1] + [2] if n + 1 > 2: -%}{{ loop.cycle('a', 'b') }}{% else %}{% endfor %}{% raw %}{{ {% endraw %}{# c #}{% set b | upper %}x{% endset %}{% call pair(1) %}y{% endcall %}",
    "{{ dbt.concat(['a', 'b']) }} {{ adapter.dispatch('length', 'dbt')('x') }} {{ var('a', 1) }} {{ env_var('A', '2') }} {{ render('{{ 1 }}') }} {{ local_md5('a') }} {{ return(1) if false }}",
];

#[test]
fn damaged_templates_of_dbt_never_panic() {
    let file = Location::new("macros/m.sql", None);
    let text = "{% macro main(text) %}{{ render(text) }}{% endmacro %}
        {% macro pair(a, b=a + 1) %}{{ caller() }}{{ varargs }}{% endmacro %}";
    let mut macros = dbt::Macros::built_in("").unwrap();
    macros.add_blocks("shop", &dbt::blocks(text, &file).unwrap()).unwrap();
    let settings =
        dbt::Settings { root: "shop".into(), driver: "duckdb".into(), ..dbt::Settings::default() };
    let dialect = dbt::Dialect::new(settings, macros).unwrap();
    let model = dbt::Resource::new(dbt::Kind::Model, "shop", "m", file);
    survives(&HABITS, |_, template| dialect.call(&model, "main", &[template.into()]).is_ok());
}
