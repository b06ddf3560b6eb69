-- Keeps the ten customers with the most revenue in a table, while customers and orders change.
SET 'execution.checkpointing.dir' = 'checkpoints';
SET 'execution.checkpointing.interval' = '500 ms';

CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, name STRING) WITH (
  'connector' = 'postgres-cdc',
  'hostname' = '127.0.0.1',
  'port' = '${POSTGRES_PORT}',
  'username' = 'wasmill',
  'password' = '${POSTGRES_PASSWORD}',
  'database-name' = 'postgres',
  'schema-name' = 'public',
  'table-name' = 'customers',
  'slot.name' = 'leaderboard_customers'
);

CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, customer INT, amount DECIMAL(8, 2), status STRING) WITH (
  'connector' = 'postgres-cdc',
  'hostname' = '127.0.0.1',
  'port' = '${POSTGRES_PORT}',
  'username' = 'wasmill',
  'password' = '${POSTGRES_PASSWORD}',
  'database-name' = 'postgres',
  'schema-name' = 'public',
  'table-name' = 'orders',
  'slot.name' = 'leaderboard_orders'
);

CREATE TABLE leaderboard (
  place BIGINT PRIMARY KEY NOT ENFORCED,
  customer INT,
  name STRING,
  revenue DECIMAL(12, 2),
  orders BIGINT
) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:postgresql://127.0.0.1:${POSTGRES_PORT}/postgres',
  'username' = 'wasmill',
  'password' = '${POSTGRES_PASSWORD}',
  'table-name' = 'leaderboard'
);

CREATE VIEW totals AS
SELECT c.id AS customer, c.name, SUM(o.amount) AS revenue, COUNT(*) AS orders
FROM orders o JOIN customers c ON o.customer = c.id
WHERE o.status = 'paid'
GROUP BY c.id, c.name;

INSERT INTO leaderboard
SELECT place, customer, name, revenue, orders
FROM (SELECT *, ROW_NUMBER() OVER (ORDER BY revenue DESC, customer) AS place FROM totals)
WHERE place <= 10;
