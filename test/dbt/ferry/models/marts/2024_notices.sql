select name, {% raw %}'Dear {{ name }}, {% if late %}sorry{# twice #}' as letter, '{{1,2},{3,4}}' as grid,{% endraw %}
  '{{ ref("ships") }}' like '%ships%' as from_seed
from {{ ref('ships') }}
