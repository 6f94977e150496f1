{# Where a resource's table goes. A project may define any of these itself. #}

{% macro default__generate_database_name(custom_database_name=none, node=none) %}
  {{ return(target.database if custom_database_name is none else custom_database_name) }}
{% endmacro %}

{% macro default__generate_schema_name(custom_schema_name=none, node=none) %}
  {{ return(target.schema if custom_schema_name is none else target.schema ~ '_' ~ custom_schema_name | trim) }}
{% endmacro %}

{% macro generate_schema_name_for_env(custom_schema_name, node) %}
  {{ return(custom_schema_name | trim if target.name == 'prod' and custom_schema_name is not none else target.schema) }}
{% endmacro %}

{% macro default__generate_alias_name(custom_alias_name=none, node=none) %}
  {% if custom_alias_name %}{{ return(custom_alias_name | trim) }}{% endif %}
  {{ return(node.name ~ ('_v' ~ node.version | replace('.', '_') if node.version else '')) }}
{% endmacro %}
