{#
  A snapshot with dbt's columns is a merge by the version's id. Its query gives each new version whole, and for each version
  that ends, only the id and the end.
#}

{% macro default__snapshot_get_time() %}{{ dbt.current_timestamp() }}{% endmacro %}

{% macro default__snapshot_hash_arguments(args) %}
  {%- set texts = [] %}
  {%- for value in args %}{% do texts.append('coalesce(cast(' ~ value ~ " as varchar), '')") %}{% endfor -%}
  md5({{ texts | join(" || '|' || ") }})
{%- endmacro %}

{% macro alluvia_snapshot(sql, exists) %}
  {%- set own = config.get('snapshot_meta_column_names') %}
  {%- set keys = [config.get('unique_key')] if config.get('unique_key') is string else config.get('unique_key') %}
  {%- set now = snapshot_get_time() %}
  {%- set updated_at = config.get('updated_at') or now %}
  {%- set deletes = config.get('hard_deletes') or ('invalidate' if config.get('invalidate_hard_deletes') else 'ignore') %}
  {%- set marks = deletes == 'new_record' %}
  {%- set no_end = config.get('dbt_valid_to_current') %}
  {%- set open_end %}coalesce(nullif({{ updated_at }}, {{ updated_at }}), {{ no_end or 'null' }}){% endset %}
  {%- set versions %}
    select *,
      {{ snapshot_hash_arguments(keys + [updated_at]) }} as {{ own.dbt_scd_id }},
      {{ updated_at }} as {{ own.dbt_updated_at }},
      {{ updated_at }} as {{ own.dbt_valid_from }},
      {{ open_end }} as {{ own.dbt_valid_to }}
      {%- if marks %}, cast('False' as {{ dbt.type_string() }}) as {{ own.dbt_is_deleted }}{% endif %}
      {%- for key in keys if exists %}, {{ key }} as alluvia_key_{{ loop.index }}{% endfor %}
    from (
      {{ sql }}
    ) snapshot_query
  {%- endset %}
  {%- if not exists %}{{ return(versions) }}{% endif %}

  {%- set described = adapter.get_columns_in_relation(this) %}
  {%- set stored = described | map(attribute='name') | map('lower') | list %}
  {%- for label, name in own.items() if name | lower not in stored and (marks or label != 'dbt_is_deleted') %}
    {{ exceptions.raise_compiler_error(this ~ ' has no column ' ~ name ~ ', so this snapshot cannot go on from it') }}
  {%- endfor %}
  {%- set columns = get_columns_in_query(sql) %}
  {#- A deletion's time takes the type that the versions' times have, which may be a date. #}
  {%- set end_type = described[stored.index(own.dbt_valid_to | lower)].data_type %}
  {%- set deleted_at = 'cast(' ~ now ~ ' as ' ~ end_type ~ ')' %}

  {%- set same_key %}
    {%- for key in keys %}kept.alluvia_key_{{ loop.index }} = fresh.alluvia_key_{{ loop.index }}{{ ' and ' if not loop.last }}{% endfor %}
  {%- endset %}
  {%- set changed = ['kept.' ~ own.dbt_is_deleted ~ " = 'True'"] if marks else [] %}
  {%- if config.get('strategy') == 'timestamp' %}
    {%- do changed.append('kept.' ~ own.dbt_valid_from ~ ' < fresh.' ~ own.dbt_updated_at) %}
  {%- else %}
    {%- set checked = config.get('check_cols') %}
    {%- set checked = columns if checked == 'all' else get_columns_in_query('select ' ~ checked | join(', ') ~ ' from (\n' ~ sql ~ '\n) checked') %}
    {%- for name in checked %}
      {%- set old, new = 'kept.' ~ adapter.quote(name), 'fresh.' ~ adapter.quote(name) %}
      {#- Every row has changed in a column that the table lacks. #}
      {%- do changed.append('1 = 1' if name | lower not in stored else
        '{0} <> {1} or ({0} is null and {1} is not null) or ({0} is not null and {1} is null)'.format(old, new)) %}
    {%- endfor %}
  {%- endif %}

  with fresh as ({{ versions }}),
  current_versions as (
    select * {%- for key in keys %}, {{ key }} as alluvia_key_{{ loop.index }}{% endfor %}
    from {{ this }}
    where {{ own.dbt_valid_to }} is null {%- if no_end %} or {{ own.dbt_valid_to }} = {{ no_end }}{% endif %}
  ),
  endings as (
    select distinct kept.{{ own.dbt_scd_id }} as id, coalesce(fresh.{{ own.dbt_updated_at }}, {{ deleted_at }}) as ended
    from current_versions kept left join fresh on {{ same_key }}
    where (fresh.alluvia_key_1 is not null and ({{ changed | join(' or ') }}))
      {%- if deletes != 'ignore' %}
      or (fresh.alluvia_key_1 is null {%- if marks %} and kept.{{ own.dbt_is_deleted }} <> 'True'{% endif %})
      {%- endif %}
  )
  select {% for name in columns %}fresh.{{ adapter.quote(name) }}, {% endfor %}
    fresh.{{ own.dbt_scd_id }}, fresh.{{ own.dbt_updated_at }}, fresh.{{ own.dbt_valid_from }}, fresh.{{ own.dbt_valid_to }}
    {%- if marks %}, fresh.{{ own.dbt_is_deleted }}{% endif %}
  from fresh left join current_versions kept on {{ same_key }}
  where kept.alluvia_key_1 is null or {{ changed | join(' or ') }}
  union all
  select {% for name in columns %}null, {% endfor %}id, null, null, ended {%- if marks %}, null{% endif %}
  from endings
  {%- if marks %}
  union all
  select {% for name in columns %}{{ 'kept.' ~ adapter.quote(name) if name | lower in stored else 'null' }}, {% endfor %}
    {{ snapshot_hash_arguments(['kept.' ~ own.dbt_scd_id, now]) }}, {{ deleted_at }}, {{ deleted_at }}, kept.{{ own.dbt_valid_to }}, 'True'
  from current_versions kept left join fresh on {{ same_key }}
  where fresh.alluvia_key_1 is null and kept.{{ own.dbt_is_deleted }} <> 'True'
  {%- endif %}
{% endmacro %}
