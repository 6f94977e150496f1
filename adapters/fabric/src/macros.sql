{# dbt's macros, as this warehouse spells them. #}

{% macro fabric__conventions() %}
  {{ return({
    'quotes': ['[', ']'], 'subqueries_need_alias': true,
    'types': {'STRING': 'VARCHAR(8000)', 'TIMESTAMP': 'DATETIME2(6)', 'BOOLEAN': 'BIT', 'INTEGER': 'INT'},
    'seed_types': {'text': 'varchar(8000)', 'integer': 'int', 'float': 'float', 'boolean': 'bit', 'timestamp': 'datetime2(6)'},
  }) }}
{% endmacro %}

{% macro fabric__current_timestamp() %}cast(sysdatetime() as datetime2(6)){% endmacro %}
{% macro fabric__concat(fields) %}concat({{ fields | join(', ') }}{{ ", ''" if fields | length == 1 }}){% endmacro %}
{% macro fabric__hash(field) %}lower(convert(varchar(50), hashbytes('md5', coalesce(convert(varchar(8000), {{ field }}), '')), 2)){% endmacro %}
{% macro fabric__length(expression) %} len({{ expression }}){% endmacro %}
{% macro fabric__position(substring_text, string_text) %} charindex({{ substring_text }}, {{ string_text }}){% endmacro %}
{% macro fabric__safe_cast(field, type) %} try_cast({{ field }} as {{ type }}) {% endmacro %}
{% macro fabric__cast_bool_to_text(field) %} case {{ field }} when 1 then 'true' when 0 then 'false' end {% endmacro %}
{% macro fabric__any_value(expression) %}min({{ expression }}){% endmacro %}
{% macro fabric__date_trunc(datepart, date) %}cast(dateadd({{ datepart }}, datediff({{ datepart }}, 0, {{ date }}), 0) as date){% endmacro %}
{% macro fabric__dateadd(datepart, interval, from_date_or_timestamp) %} dateadd({{ datepart }}, {{ interval }}, cast({{ from_date_or_timestamp }} as datetime2(6))) {% endmacro %}

{% macro fabric__listagg(measure, delimiter_text, order_by_clause, limit_num) %}
  {%- if limit_num %}{{ exceptions.raise_compiler_error('`listagg` with `limit_num` is not supported on Fabric') }}{% endif %}
  string_agg({{ measure }}, {{ delimiter_text }}) {{ 'within group (' ~ order_by_clause ~ ')' if order_by_clause }}
{% endmacro %}

{% macro fabric__get_limit_subquery_sql(sql, limit) %}
  select top {{ limit }} * from (
    {{ sql }}
  ) as limited
{% endmacro %}

{% macro fabric__snapshot_hash_arguments(args) -%}
  convert(varchar(32), hashbytes('MD5', {% for value in args %}coalesce(cast({{ value }} as varchar(8000)), ''){{ " + '|' + " if not loop.last }}{% endfor %}), 2)
{%- endmacro %}
