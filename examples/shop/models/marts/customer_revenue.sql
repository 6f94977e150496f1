{{ config(follow={"key": "customer_id", "inputs": {"stg_customers": "customer_id", "stg_orders": "customer_id"}}) }}

SELECT c.customer_id, c.name, count(o.order_id) AS orders, sum(o.total) AS revenue
FROM {{ ref('stg_customers') }} AS c
LEFT JOIN {{ ref('stg_orders') }} AS o ON o.customer_id = c.customer_id
GROUP BY c.customer_id, c.name
