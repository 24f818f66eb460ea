-- What follows `SELECT columns FROM table` in a dump. A dropped role would be dumped as its number,
-- which another server may have given out. So its grants and jobs are left out, and its models
-- become the administrator's.
CREATE OR REPLACE FUNCTION automl.rows_to_dump(stored name) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known text := '(%1$s IS NULL OR %1$s::oid IN (SELECT oid FROM pg_catalog.pg_roles))';
    jobs text := format('WHERE %s AND %s', format(known, 'submitter'), format(known, 'login'));
    adopted text := (
        SELECT string_agg(CASE attname
            WHEN 'owner' THEN
                '(SELECT nspowner::regrole FROM pg_catalog.pg_namespace WHERE nspname = ''automl'')'
            ELSE quote_ident(attname)
        END, ', ' ORDER BY attnum)
        FROM pg_attribute
        WHERE attrelid = 'automl.stored_versions'::regclass AND attnum > 0 AND NOT attisdropped
    );
BEGIN
    RETURN CASE stored
        WHEN 'stored_grants' THEN 'WHERE ' || format(known, 'grantee')
        WHEN 'stored_worker_roles' THEN 'WHERE ' || format(known, 'role')
        WHEN 'stored_jobs' THEN jobs
        WHEN 'stored_checkpoints' THEN
            format('WHERE job IN (SELECT id FROM automl.stored_jobs %s)', jobs)
        WHEN 'stored_versions' THEN format(
            'WHERE %1$s UNION ALL SELECT %2$s FROM automl.stored_versions WHERE NOT %1$s',
            format(known, 'owner'), adopted
        )
        ELSE ''
    END;
END $$;

-- Tables are closed to all but workers, whatever default privileges say, and go into pg_dump's
-- output. Views are open, behind a barrier that keeps a caller's functions from others' rows.
DO $$
DECLARE
    relation record;
    grantee text;
    guarded regprocedure;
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
            PERFORM pg_extension_config_dump(relation.name, automl.rows_to_dump(relation.relname));
        END IF;
    END LOOP;

    -- Likewise for the functions that give a backend a model to score with.
    FOR guarded, grantee IN
        SELECT oid, CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) acl
        WHERE oid IN (to_regproc('automl.cache_blob'), to_regproc('automl.admit'))
          AND acl.grantee <> acl.grantor
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', guarded, grantee);
    END LOOP;

    -- After an update, workers get their rights back, and to any new tables.
    FOR grantee IN SELECT role FROM automl.stored_worker_roles JOIN pg_roles ON oid = role LOOP
        PERFORM automl.allow_worker(grantee::regrole);
    END LOOP;
END $$;
