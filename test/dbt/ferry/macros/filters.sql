{% macro newer_than_loaded(column) %}
  {% if is_incremental() %} where {{ column }} > (select max({{ column }}) from {{ this }}) {% endif %}
{% endmacro %}

{% macro inside_interval(column) %}
  {{ column }} >= cast('{{ var("interval_start", "2024-01-01") }}' as timestamp)
  and {{ column }} < cast('{{ var("interval_end", "2024-01-02") }}' as timestamp)
{% endmacro %}

{% macro highest(column, relation) %}
  {% set query %} select max({{ column }}) from {{ relation }} {% endset %}
  {{ return(run_query(query).columns[0].values()[0] if execute else none) }}
{% endmacro %}

{% test at_most(model, column_name, most) %}
  select * from {{ model }} where {{ column_name }} > {{ most }}
{% endtest %}
