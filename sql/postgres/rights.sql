-- Tables are closed to all but workers, whatever default privileges say, and go into pg_dump's
-- output. Views are open, behind a barrier that keeps a caller's functions from others' rows.
DO $$
DECLARE
    relation record;
    grantee text;
    existing text := 'WHERE %1$s IS NULL OR %1$s::oid IN (SELECT oid FROM pg_catalog.pg_roles)';
    is_extension boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'automl');
BEGIN
    FOR relation IN
        SELECT oid::regclass AS name, relname, relkind, relacl FROM pg_class
        WHERE relnamespace = 'automl'::regnamespace AND relkind IN ('r', 'v', 'S')
          AND relname NOT LIKE 'serving\_%'
    LOOP
        FOR grantee IN
            SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
            FROM aclexplode(relation.relacl) acl WHERE acl.grantee <> acl.grantor
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s', relation.name, grantee);
        END LOOP;
        IF relation.relkind = 'v' AND relation.relname NOT LIKE 'own\_%' THEN
            EXECUTE format('ALTER VIEW %s SET (security_barrier)', relation.name);
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', relation.name);
        ELSIF is_extension AND (relation.relname LIKE 'stored\_%' OR relation.relkind = 'S') THEN
            PERFORM pg_extension_config_dump(relation.name, CASE relation.relname
                -- A dropped role is dumped as its number, which another server may have given out.
                WHEN 'stored_grants' THEN format(existing, 'grantee')
                WHEN 'stored_worker_roles' THEN format(existing, 'role')
                WHEN 'stored_jobs' THEN format(existing, 'submitter')
                WHEN 'stored_checkpoints' THEN 'WHERE job IN (SELECT id FROM automl.stored_jobs '
                    || format(existing, 'submitter') || ')'
                ELSE ''
            END);
        END IF;
    END LOOP;

    -- Likewise for the one function that takes a blob.
    FOR grantee IN
        SELECT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) acl
        WHERE oid = to_regproc('automl.cache_blob') AND acl.grantee <> acl.grantor
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION automl.cache_blob FROM %s', grantee);
    END LOOP;

    -- After an update, workers get their rights back, and to any new tables.
    FOR grantee IN SELECT role FROM automl.stored_worker_roles JOIN pg_roles ON oid = role LOOP
        PERFORM automl.allow_worker(grantee::regrole);
    END LOOP;
END $$;
