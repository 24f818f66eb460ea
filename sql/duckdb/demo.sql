-- The demo's tables: `churn` has past customers with their outcome, and `customers` has new ones.
CREATE TEMP MACRO chance(i, salt) AS (md5_number_lower(i || salt) % 1000000) / 1000000;

CREATE TEMP TABLE people AS
WITH drawn AS (
    SELECT range AS i,
           'C' || lpad(CAST(range + 1 AS text), 5, '0') AS customer_id,
           DATE '2025-01-01' - CAST(2000 * chance(range, 'signed') ** 1.5 AS integer) AS signed_up,
           CASE WHEN chance(range, 'term') < 0.55 THEN 'monthly'
                WHEN chance(range, 'term') < 0.8 THEN 'one year' ELSE 'two years' END AS contract,
           ['fibre', 'dsl', 'mobile'][1 + CAST(floor(3 * chance(range, 'line')) AS integer)] AS line,
           CAST(20 + 90 * chance(range, 'charge') AS decimal(6, 2)) AS monthly_charge,
           CAST(floor(7 * chance(range, 'calls') ** 3) AS integer) AS support_calls,
           chance(range, 'pay') < 0.45 AS autopay,
           CASE WHEN chance(range, 'told') < 0.9
                THEN CAST(18 + 62 * chance(range, 'age') AS integer) END AS age
    FROM range(8000)
), weighed AS (
    SELECT *, DATE '2025-01-01' - signed_up AS days,
           -2.4 + 1.9 * (contract = 'monthly')::integer - 0.7 * autopay::integer
           + 0.4 * support_calls + 1.6 * exp(-days / 250)
           + 0.03 * (monthly_charge - 60) * (line <> 'fibre')::integer - days / 1500 AS odds
    FROM drawn
)
SELECT i, customer_id, signed_up, contract, line, monthly_charge,
       -- A number held as text, and blank for new customers, as exports often have it.
       CASE WHEN days < 30 THEN ' ' ELSE format('{:,.2f}', monthly_charge * (days // 30)) END AS paid,
       support_calls, autopay, age,
       CASE WHEN chance(i, 'left') < 1 / (1 + exp(-odds)) THEN 'leave' ELSE 'stay' END AS label
FROM weighed;

CREATE TABLE churn AS SELECT * EXCLUDE (i) FROM people WHERE i < 6000;
CREATE TABLE customers AS SELECT * EXCLUDE (i, label) FROM people WHERE i >= 6000;
DROP TABLE people;
