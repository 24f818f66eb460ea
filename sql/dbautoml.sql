-- The catalog that users read, on both engines. It runs in the schema automl after the migrations,
-- and may run again. own_versions holds the versions that the caller may see.

CREATE OR REPLACE VIEW models AS
SELECT name, version, active, task, target, metric, score, score_low, score_high, baseline,
       fit_seconds, created_at, origin, parent, source, source_rows, training_rows,
       budget_seconds, options, size_bytes, prediction_type, CAST(owner AS text) AS owner
FROM own_versions
ORDER BY name, version;

CREATE OR REPLACE VIEW leaderboard AS
SELECT name, version, d.rank, d.model, d.algorithm, v.metric, d.score, d.weight, d.fit_seconds,
       d.latency_us, d.params
FROM stored_leaderboard d JOIN own_versions v USING (name, version)
ORDER BY name, version, d.position;

CREATE OR REPLACE VIEW trials AS
SELECT name, version, d.trial, d.stage, d.algorithm, d.params, d.rows, d.features, d.folds,
       d.state, d.score, d.started, d.seconds, d.error
FROM stored_trials d JOIN own_versions v USING (name, version)
ORDER BY name, version, d.position;

CREATE OR REPLACE VIEW features AS
SELECT name, version, d.feature, d.type, d.used, d.reason
FROM stored_features d JOIN own_versions v USING (name, version)
ORDER BY name, version, d.position;

CREATE OR REPLACE VIEW findings AS
SELECT name, version, d.kind, d.severity, d.feature, d.message
FROM stored_findings d JOIN own_versions v USING (name, version)
ORDER BY name, version, d.position;

CREATE OR REPLACE VIEW stages AS
SELECT name, version, d.stage, d.started, d.seconds, d.decision
FROM stored_stages d JOIN own_versions v USING (name, version)
ORDER BY name, version, d.position;

CREATE OR REPLACE VIEW lineage AS
SELECT name, version, d.created_by, v.created_at, v.origin, d.replay_of, d.engine, v.source,
       v.source_rows, d.rows_read, v.training_rows, d.fingerprint, d.column_types,
       v.budget_seconds, v.options, d.libraries, d.recipe
FROM own_versions v LEFT JOIN stored_lineage d USING (name, version)
ORDER BY name, version;

CREATE OR REPLACE VIEW promotions AS
SELECT name, version, previous, reason, promoted_by, promoted_at
FROM own_promotions
ORDER BY name, position;

CREATE OR REPLACE VIEW grants AS
SELECT name, coalesce(CAST(grantee AS text), 'public') AS role, granted_by, granted_at
FROM own_grants
ORDER BY name, granted_at;

CREATE OR REPLACE VIEW jobs AS
SELECT id, name, state, stage, progress, error, message, result, function, arguments,
       CAST(submitter AS text) AS submitted_by, submitted_at, started_at, finished_at,
       spent_seconds, attempts, worker
FROM own_jobs
ORDER BY id;

CREATE OR REPLACE VIEW settings AS
SELECT setting, value FROM stored_settings
ORDER BY setting;
