-- A customer closes their account, and one of their orders is moved to the day on which it was really placed.
DELETE FROM customers WHERE id = 7;

UPDATE orders SET placed_at = TIMESTAMP '2025-03-01 09:00' WHERE id = 6;
