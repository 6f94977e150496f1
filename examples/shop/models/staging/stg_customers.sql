SELECT id AS customer_id, name
FROM {{ ref('app.customers') }}
