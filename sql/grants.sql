-- The least that the pipeline needs. Put in your own schemas, and create the account first:
--   CREATE USER pipeline IDENTIFIED BY RANDOM PASSWORD;
-- Then:
--   pipeline run --db mysql://pipeline:...@HOST/shop --results-db mysql://pipeline:...@HOST/results --table retails

-- The source is only read.
GRANT SELECT ON shop.retails TO pipeline;

-- A model's first run makes tables and views, so these hold for the whole schema. ALTER is for indexes,
-- migrations and `pipeline load`. Without --results-db, give them on the source's schema.
GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE VIEW ON results.* TO pipeline;
