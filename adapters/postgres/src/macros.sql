{# dbt's macros, as this warehouse spells them. #}

{% macro postgres__conventions() %}
  {{ return({
    'subqueries_need_alias': true, 'folds_to_lower_case': true, 'merges_batches': true,
    'constraints': ['not_null', 'unique', 'primary_key', 'check'],
  }) }}
{% endmacro %}

{% macro postgres__current_timestamp() %}now(){% endmacro %}
{% macro postgres__snapshot_get_time() %}now()::timestamp{% endmacro %}
{% macro postgres__current_timestamp_in_utc_backcompat() %} (now() at time zone 'utc') {% endmacro %}

{% macro postgres__dateadd(datepart, interval, from_date_or_timestamp) %}
  {{ from_date_or_timestamp }} + (({{ interval }}) * interval '{{ '3 month' if datepart == 'quarter' else '1 ' ~ datepart }}')
{% endmacro %}

{# It counts the boundaries between the two. A week begins on Sunday. #}
{% macro postgres__datediff(first_date, second_date, datepart) %}
  {%- set start, end = '(' ~ first_date ~ ')', '(' ~ second_date ~ ')' %}
  {%- set in_a_year = {'year': 1, 'quarter': 4, 'month': 12} %}
  {%- set in_a_day = {'hour': 24, 'minute': 1440, 'second': 86400, 'millisecond': 86400000, 'microsecond': 86400000000} %}
  {%- if datepart in in_a_year %}
    ((date_part('year', {{ end }}::date) - date_part('year', {{ start }}::date)) * {{ in_a_year[datepart] }}
    {%- if datepart != 'year' %} + date_part('{{ datepart }}', {{ end }}::date) - date_part('{{ datepart }}', {{ start }}::date){% endif %})
  {%- elif datepart == 'day' %}
    ({{ end }}::date - {{ start }}::date)
  {%- elif datepart == 'week' %}
    (({{ end }}::date - {{ start }}::date + date_part('dow', {{ start }}::date)::int - date_part('dow', {{ end }}::date)::int) / 7)
  {%- elif datepart in in_a_day %}
    round(date_part('epoch', date_trunc('{{ datepart }}', {{ end }}::timestamp) - date_trunc('{{ datepart }}', {{ start }}::timestamp)) * {{ in_a_day[datepart] }} / 86400)
  {%- else %}
    {{ exceptions.raise_compiler_error('`datediff` does not count by ' ~ datepart) }}
  {%- endif %}
{% endmacro %}

{% macro postgres__any_value(expression) %}min({{ expression }}){% endmacro %}

{% macro postgres__listagg(measure, delimiter_text, order_by_clause, limit_num) %}
  {%- if limit_num %} array_to_string((array_agg({{ measure }} {{ order_by_clause or '' }}))[:{{ limit_num }}], {{ delimiter_text }})
  {%- else %} string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif %}
{% endmacro %}

{% macro postgres__split_part(string_text, delimiter_text, part_number) %}
  {{- dbt.split_part_from_either_end(string_text, delimiter_text, part_number) -}}
{% endmacro %}

{% macro postgres__alluvia_layout(config) %}{{ return({'indexes': config.indexes or none}) }}{% endmacro %}

{% macro postgres__alluvia_granted(relation) %}
  {{ return(run_query("select privilege_type, case grantee when 0 then 'PUBLIC' else pg_get_userbyid(grantee)::text end
    from pg_class, aclexplode(relacl) where oid = '" ~ dbt.escape_single_quotes(relation) ~ "'::regclass and grantee <> relowner")) }}
{% endmacro %}
