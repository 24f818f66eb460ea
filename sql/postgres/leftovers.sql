-- An update has by now written anew every generated function that this version has. The others
-- must go, or an old signature would make calls of its successor ambiguous.
DO $$
DECLARE
    leftover regprocedure;
BEGIN
    FOR leftover IN
        SELECT p.oid
        FROM pg_proc p
        JOIN pg_language l ON l.oid = p.prolang
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid
        WHERE e.extname = 'automl' AND age(p.xmin) > 0
          AND (l.lanname = 'automl_python' OR p.proname LIKE 'automl\_%')
    LOOP
        EXECUTE format('DROP FUNCTION %s', leftover);
    END LOOP;
END $$;
