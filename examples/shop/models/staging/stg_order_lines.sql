SELECT order_id, lower(product) AS product, quantity
FROM {{ ref('app.order_lines') }}
