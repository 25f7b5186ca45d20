{% macro total(column) %}cast(coalesce(sum({{ column }}), 0) as integer){% endmacro %}
