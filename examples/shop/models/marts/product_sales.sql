{{ config(follow={"key": "product", "inputs": {"stg_order_lines": "product"}}) }}

SELECT product, count(DISTINCT order_id) AS orders, sum(quantity) AS pieces
FROM {{ ref('stg_order_lines') }}
GROUP BY product
