{{ config(follow={"key": "day", "inputs": {"stg_orders": "day"}}) }}

SELECT day, count(DISTINCT customer_id) AS customers, median(total) AS usual_order, sum(total) AS revenue
FROM {{ ref('stg_orders') }}
GROUP BY day
