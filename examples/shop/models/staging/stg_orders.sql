SELECT id AS order_id, customer_id, CAST(placed_at AS DATE) AS day, total
FROM {{ ref('app.orders') }}
WHERE status <> 'cancelled'
