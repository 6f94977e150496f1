{# The macros that spell one meaning for each warehouse. Each `default__x` also gives the macro `x`, which dispatches. #}

{% macro default__type_string() %}{{ return(api.Column.translate_type('string')) }}{% endmacro %}
{% macro default__type_timestamp() %}{{ return(api.Column.translate_type('timestamp')) }}{% endmacro %}
{% macro default__type_float() %}{{ return(api.Column.translate_type('float')) }}{% endmacro %}
{% macro default__type_bigint() %}{{ return(api.Column.translate_type('bigint')) }}{% endmacro %}
{% macro default__type_int() %}{{ return(api.Column.translate_type('integer')) }}{% endmacro %}
{% macro default__type_boolean() %}{{ return(api.Column.translate_type('boolean')) }}{% endmacro %}
{% macro default__type_numeric() %}numeric(28,6){% endmacro %}

{% macro default__cast(field, type) %} cast({{ field }} as {{ type }}) {% endmacro %}
{% macro default__safe_cast(field, type) %} cast({{ field }} as {{ type }}) {% endmacro %}
{% macro default__cast_bool_to_text(field) %} cast({{ field }} as {{ dbt.type_string() }}) {% endmacro %}

{% macro default__except() %} except {% endmacro %}
{% macro default__intersect() %} intersect {% endmacro %}
{% macro default__equals(expr1, expr2) %}({{ expr1 }} = {{ expr2 }}){% endmacro %}

{% macro default__string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro default__escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}
{% macro default__concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro default__hash(field) %}md5(cast({{ field }} as {{ dbt.type_string() }})){% endmacro %}
{% macro default__length(expression) %} length({{ expression }}){% endmacro %}
{% macro default__position(substring_text, string_text) %} position({{ substring_text }} in {{ string_text }}){% endmacro %}
{% macro default__replace(field, old_chars, new_chars) %} replace({{ field }}, {{ old_chars }}, {{ new_chars }}) {% endmacro %}
{% macro default__right(string_text, length_expression) %} right({{ string_text }}, {{ length_expression }}){% endmacro %}
{% macro default__split_part(string_text, delimiter_text, part_number) %} split_part({{ string_text }}, {{ delimiter_text }}, {{ part_number }}) {% endmacro %}

{# For warehouses whose `split_part` cannot count from the end. #}
{% macro split_part_from_either_end(text, delimiter, number) %}
  {%- if number is number and number < 0 %}
    {%- set parts %}(length({{ text }}) - length(replace({{ text }}, {{ delimiter }}, ''))) / length({{ delimiter }}) + 1{% endset %}
    {%- set number = parts ~ ' + 1 + ' ~ number %}
  {%- endif %} split_part({{ text }}, {{ delimiter }}, {{ number }})
{% endmacro %}

{% macro default__any_value(expression) %}any_value({{ expression }}){% endmacro %}
{% macro default__bool_or(expression) %}bool_or({{ expression }}){% endmacro %}
{% macro default__listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none) %}
  {%- set order = 'within group (' ~ order_by_clause ~ ')' if order_by_clause else '' %}
  {%- if limit_num %} array_to_string(array_slice(array_agg({{ measure }}) {{ order }}, 0, {{ limit_num }}), {{ delimiter_text }})
  {%- else %} listagg({{ measure }}, {{ delimiter_text }}) {{ order }}
  {%- endif %}
{% endmacro %}

{% macro default__array_construct(inputs=[], data_type=dbt.type_int()) %}
  {%- if inputs %} array[{{ inputs | join(', ') }}] {% else %} array[]::{{ data_type }}[] {% endif -%}
{% endmacro %}
{% macro default__array_append(array, new_element) %}array_append({{ array }}, {{ new_element }}){% endmacro %}
{% macro default__array_concat(array_1, array_2) %}array_cat({{ array_1 }}, {{ array_2 }}){% endmacro %}

{% macro default__current_timestamp() %}current_timestamp{% endmacro %}
{% macro default__current_timestamp_backcompat() %} cast(current_timestamp as {{ dbt.type_timestamp() }}) {% endmacro %}
{% macro default__current_timestamp_in_utc_backcompat() %}{{ dbt.current_timestamp_backcompat() }}{% endmacro %}
{% macro default__date(year, month, day) %}cast('{{ modules.datetime.date(year, month, day) }}' as date){% endmacro %}
{% macro default__date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}
{% macro default__dateadd(datepart, interval, from_date_or_timestamp) %} dateadd({{ datepart }}, {{ interval }}, {{ from_date_or_timestamp }}) {% endmacro %}
{% macro default__datediff(first_date, second_date, datepart) %}datediff({{ datepart }}, {{ first_date }}, {{ second_date }}){% endmacro %}

{% macro default__last_day(date, datepart) %}{{ dbt.default_last_day(date, datepart) }}{% endmacro %}
{% macro default_last_day(date, datepart) %}
  {%- set start = dbt.date_trunc(datepart, date) %}
  {%- set next = dbt.dateadd('month', 3, start) if datepart == 'quarter' else dbt.dateadd(datepart, 1, start) -%}
  cast({{ dbt.dateadd('day', -1, next) }} as date)
{%- endmacro %}

{% macro default__get_intervals_between(start_date, end_date, datepart) %}
  {% set found = run_query('select ' ~ dbt.datediff(start_date, end_date, datepart)) %}
  {{ return(found[0][0] if found else 1) }}
{% endmacro %}

{% macro default__get_powers_of_two(upper_bound) %}
  {% if upper_bound <= 0 %}{{ exceptions.raise_compiler_error('the upper bound must be positive') }}{% endif %}
  {% for power in range(1, 64) if upper_bound <= 2 ** power %}{{ return(power) }}{% endfor %}
{% endmacro %}

{# Each joined pair of rows is one binary digit of the number. #}
{% macro default__generate_series(upper_bound) %}
  {%- set digits = range(dbt.get_powers_of_two(upper_bound)) %}
  select * from (
    select 1 {%- for at in digits %} + digit_{{ at }}.is_set * power(2, {{ at }}){% endfor %} as generated_number
    from {% for at in digits %}(select 0 as is_set union all select 1) digit_{{ at }}{{ ' cross join ' if not loop.last }}{% endfor %}
  ) numbers
  where generated_number <= {{ upper_bound }}
{% endmacro %}

{% macro default__date_spine(datepart, start_date, end_date) %}
  select * from (
    select ({{ dbt.dateadd(datepart, 'row_number() over (order by generated_number) - 1', start_date) }}) as date_{{ datepart }}
    from ({{ dbt.generate_series(dbt.get_intervals_between(start_date, end_date, datepart)) }}) counted
  ) periods
  where date_{{ datepart }} <= {{ end_date }}
{% endmacro %}

{% macro py_current_timestring() %}{{ return(modules.datetime.datetime.now().strftime('%Y%m%d%H%M%S%f')) }}{% endmacro %}
