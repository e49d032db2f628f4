-- Questions to ask of the model `retails`. They run in MySQL and SQLite, after `pipeline demo`.

-- name: largest_misses
SELECT r.invoice_no, r.category, r.quantity, p.actual, p.predicted, p.residual
FROM retails_predictions AS p
JOIN retails AS r ON r.invoice_no = p.invoice_no
WHERE p.residual IS NOT NULL
ORDER BY ABS(p.residual) DESC
LIMIT 10;

-- name: error_by_category
SELECT r.category, COUNT(p.residual) AS n, AVG(p.residual * p.residual) AS mse, AVG(ABS(p.residual)) AS mae
FROM retails_predictions AS p
JOIN retails AS r ON r.invoice_no = p.invoice_no
GROUP BY r.category
ORDER BY mse DESC;

-- name: rmse_over_runs
SELECT r.run_id, r.started_at, r.status, m.rmse, m.baseline_rmse
FROM pipeline_runs AS r
JOIN pipeline_metrics AS m ON m.run_id = r.run_id
WHERE r.model = 'retails' AND m.segment = '' AND m.split = 'test'
ORDER BY r.run_id;

-- name: outside_the_interval
SELECT invoice_no, actual, predicted_low, predicted_high
FROM retails_predictions
WHERE actual NOT BETWEEN predicted_low AND predicted_high;

-- name: terms_that_matter
SELECT term, estimate, estimate_low, estimate_high
FROM retails_coefficients
WHERE segment = '' AND p_value < 0.01
ORDER BY ABS(t_value) DESC;
