{# dbt's macros, as this warehouse spells them. #}

{% macro duckdb__conventions() %}
  {{ return({
    'keeps_seed_text': true, 'sizes_in_dtype': true, 'reads_external_locations': true,
    'constraints': ['not_null', 'unique', 'primary_key', 'check'],
  }) }}
{% endmacro %}

{% macro duckdb__current_timestamp() %}now(){% endmacro %}
{% macro duckdb__snapshot_get_time() %}now()::timestamp{% endmacro %}

{% macro duckdb__dateadd(datepart, interval, from_date_or_timestamp) %}
  {%- set step = {'quarter': '3 month', 'week': '7 day'}.get(datepart | lower, '1 ' ~ datepart) %}
  ({{ from_date_or_timestamp }} + cast({{ interval }} as bigint) * interval {{ step }})
{% endmacro %}

{# A week begins on Sunday. #}
{% macro duckdb__datediff(first_date, second_date, datepart) %}
  {%- set start, end = '(' ~ first_date ~ ')::timestamp', '(' ~ second_date ~ ')::timestamp' %}
  {%- if datepart == 'week' %}
    ((date_diff('day', {{ start }}, {{ end }}) + dayofweek({{ start }}) - dayofweek({{ end }})) // 7)
  {%- else %}
    date_diff('{{ datepart }}', {{ start }}, {{ end }})
  {%- endif %}
{% endmacro %}

{% macro duckdb__any_value(expression) %}first({{ expression }}){% endmacro %}

{% macro duckdb__listagg(measure, delimiter_text, order_by_clause, limit_num) %}
  {%- if limit_num %} list_aggregate(list({{ measure }} {{ order_by_clause or '' }})[:{{ limit_num }}], 'string_agg', {{ delimiter_text }})
  {%- else %} string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif %}
{% endmacro %}

{% macro duckdb__split_part(string_text, delimiter_text, part_number) %} string_split({{ string_text }}, {{ delimiter_text }})[{{ part_number }}] {% endmacro %}

{% macro duckdb__generate_series(upper_bound) %}
  select generated_number from generate_series(1, {{ upper_bound }}) numbers(generated_number)
{% endmacro %}

{% macro duckdb__alluvia_grants() %}{{ exceptions.warn('DuckDB has no privileges, so `grants` does nothing') }}{% endmacro %}
