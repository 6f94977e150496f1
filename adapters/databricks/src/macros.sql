{# dbt's macros, as this warehouse spells them. #}

{% macro databricks__conventions() %}
  {{ return({
    'parents': ['spark'], 'quotes': ['`', '`'], 'strategy': 'merge', 'constraints': ['not_null', 'check'],
    'types': {'STRING': 'string'},
    'seed_types': {'text': 'string', 'integer': 'bigint', 'float': 'double'},
  }) }}
{% endmacro %}

{% macro databricks__type_numeric() %}decimal(28,6){% endmacro %}
{% macro databricks__current_timestamp() %}current_timestamp(){% endmacro %}
{% macro databricks__concat(fields) %}concat({{ fields | join(', ') }}){% endmacro %}
{% macro databricks__escape_single_quotes(expression) %}{{ expression | replace("'", "\\'") }}{% endmacro %}
{% macro databricks__dateadd(datepart, interval, from_date_or_timestamp) %} timestampadd({{ datepart }}, {{ interval }}, {{ from_date_or_timestamp }}) {% endmacro %}
{% macro databricks__array_construct(inputs, data_type) %}array({{ inputs | join(', ') }}){% endmacro %}
{% macro databricks__array_append(array, new_element) %}concat({{ array }}, array({{ new_element }})){% endmacro %}
{% macro databricks__array_concat(array_1, array_2) %}concat({{ array_1 }}, {{ array_2 }}){% endmacro %}

{# `timestampdiff` counts whole periods, so the times are first taken back to their boundaries. #}
{% macro databricks__datediff(first_date, second_date, datepart) -%}
  timestampdiff({{ datepart }}, {{ dbt.date_trunc(datepart, first_date) }}, {{ dbt.date_trunc(datepart, second_date) }})
{%- endmacro %}

{% macro databricks__listagg(measure, delimiter_text, order_by_clause, limit_num) %}
  {%- if limit_num %}{{ exceptions.raise_compiler_error('`listagg` with `limit_num` is not supported on Databricks') }}{% endif %}
  {{- dbt.default__listagg(measure, delimiter_text, order_by_clause) -}}
{% endmacro %}

{% macro databricks__snapshot_hash_arguments(args) -%}
  md5({% for value in args %}coalesce(cast({{ value }} as string), ''){{ " || '|' || " if not loop.last }}{% endfor %})
{%- endmacro %}

{% macro databricks__alluvia_layout(config) %}
  {% set layout = {'properties': config.tblproperties} %}
  {% for ours, theirs in [('partition_by', config.partition_by), ('cluster_by', config.liquid_clustered_by)] %}
    {% do layout.update({ours: [theirs] if theirs is string else theirs}) %}
  {% endfor %}
  {{ return(layout) }}
{% endmacro %}
