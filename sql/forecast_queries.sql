-- Questions to ask of a forecast named `weekly`. They run in MySQL and SQLite. After `pipeline demo`, this
-- makes one, and the same command with a later --until tells it what then happened:
--   pipeline run --table retails --name weekly --time invoice_date --every week --horizon 8 --until 2025-10-26

-- name: error_by_steps_ahead
-- Where several runs forecast from the same origin, the latest counts.
SELECT steps_ahead,
       COUNT(*) AS n,
       SUM(ABS(actual - predicted)) / SUM(ABS(actual)) AS wape,
       SUM(predicted - actual) / SUM(ABS(actual)) AS bias,
       AVG(actual BETWEEN predicted_low AND predicted_high) AS coverage
FROM weekly_forecasts
WHERE actual IS NOT NULL
  AND predicted IS NOT NULL
  AND run_id IN (SELECT MAX(run_id) FROM weekly_forecasts GROUP BY origin)
GROUP BY steps_ahead
ORDER BY steps_ahead;
