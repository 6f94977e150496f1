{# The four generic tests, and the queries of unit tests. Each gives the rows that offend. #}

{% macro default__get_where_subquery(relation) %}
  {% set condition = config.get('where') %}
  {{ return('(select * from ' ~ relation ~ ' where ' ~ condition ~ '\n) dbt_subquery' if condition else relation) }}
{% endmacro %}

{% macro should_store_failures() %}
  {{ return(flags.STORE_FAILURES if config.get('store_failures') is none else config.get('store_failures')) }}
{% endmacro %}

{% macro default__test_not_null(model, column_name) %}
  select {{ '*' if should_store_failures() else column_name }} from {{ model }} where {{ column_name }} is null
{% endmacro %}

{% macro default__test_unique(model, column_name) %}
  select {{ column_name }} as unique_field, count(*) as n_records from {{ model }}
  where {{ column_name }} is not null group by {{ column_name }} having count(*) > 1
{% endmacro %}

{% macro default__test_accepted_values(model, column_name, values, quote=true) %}
  select * from (
    select {{ column_name }} as value_field, count(*) as n_records from {{ model }} group by {{ column_name }}
  ) counted
  where value_field not in ({% for value in values %}{{ "'" ~ value ~ "'" if quote else value }}{{ ', ' if not loop.last }}{% endfor %})
{% endmacro %}

{% macro default__test_relationships(model, column_name, to, field) %}
  select from_field
  from (select {{ column_name }} as from_field from {{ model }} where {{ column_name }} is not null) child
  left join (select {{ field }} as to_field from {{ to }}) parent on child.from_field = parent.to_field
  where parent.to_field is null
{% endmacro %}

{# A query of literal rows, with the types of these columns. #}
{% macro alluvia_rows(rows, columns) %}
  {%- set names = columns | map(attribute='name') | map('lower') | list %}
  {%- for row in rows or [{}] %}
    {%- set values = {} %}
    {%- for name, value in row.items() %}
      {%- if name | lower not in names %}{{ exceptions.raise_compiler_error('there is no column `' ~ name ~ '` among ' ~ names) }}{% endif %}
      {%- do values.update({name | lower: value}) %}
    {%- endfor %}
    select {% for column in columns %}
      {%- set value = values.get(column.name | lower) %}
      {%- set value = 'null' if value is none else dbt.string_literal(dbt.escape_single_quotes(value)) if value is string else value -%}
      cast({{ value }} as {{ column.dtype if column.is_string() else column.data_type }}) as {{ column.quoted }}{{ ', ' if not loop.last }}
    {%- endfor %}
    {%- if not rows %} from (select 1 as one) nothing where 1 = 0{% endif %}
    {{ 'union all' if not loop.last }}
  {%- endfor %}
{% endmacro %}

{% macro alluvia_fixture(rows, relation) %}
  {%- if rows is string %}{{ return(rows) }}{% endif %}
  {%- set columns = [] if relation.is_cte else adapter.get_columns_in_relation(relation) %}
  {%- if not columns %}
    {{ exceptions.raise_compiler_error('the types of ' ~ relation.identifier ~ ' are not known, since it has no table; build it first, or give its rows as `format: sql`') }}
  {%- endif %}
  {{ alluvia_rows(rows, columns) }}
{% endmacro %}

{# Each row that is not as often in the result as expected, with how many there are too many. #}
{% macro alluvia_differences(actual, expected) %}
  {%- if not expected %}{{ return(actual) }}{% endif %}
  {%- set wanted = get_columns_in_query(expected) if expected is string else [] %}
  {%- for row in expected if expected is not string %}{% do wanted.extend(row.keys()) %}{% endfor %}
  {%- set wanted = wanted | map('lower') | list %}
  {%- set columns = [] %}
  {%- for column in get_column_schema_from_query(actual) if column.name | lower in wanted %}{% do columns.append(column) %}{% endfor %}
  {%- set names = columns | map(attribute='quoted') | join(', ') %}
  select {{ names }}, sum(alluvia_side) as surplus from (
    select {{ names }}, 1 as alluvia_side from (
      {{ actual }}
    ) actual
    union all
    select {{ names }}, -1 from (
      {{ expected if expected is string else alluvia_rows(expected, columns) }}
    ) expected
  ) sides
  group by {{ names }} having sum(alluvia_side) <> 0
{% endmacro %}
