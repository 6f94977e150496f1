CREATE OR REPLACE TABLE customers (id BIGINT PRIMARY KEY, name TEXT);
INSERT INTO customers SELECT n, 'Customer ' || n FROM generate_series(1, 10000) AS numbers(n);

CREATE OR REPLACE TABLE orders (
  id BIGINT PRIMARY KEY, customer_id BIGINT, placed_at TIMESTAMP, status TEXT, total DECIMAL(12, 2)
);
INSERT INTO orders
SELECT
  n,
  n % 10000 + 1,
  TIMESTAMP '2025-01-01' + to_minutes(n * 5),
  CASE WHEN n % 50 = 0 THEN 'cancelled' ELSE 'shipped' END,
  n % 90 + 9.99
FROM generate_series(1, 100000) AS numbers(n);

CREATE OR REPLACE TABLE order_lines (id BIGINT PRIMARY KEY, order_id BIGINT, product TEXT, quantity INTEGER);
INSERT INTO order_lines
SELECT n, (n + 1) // 2, 'Product ' || n % 500, n % 3 + 1 FROM generate_series(1, 200000) AS numbers(n);
