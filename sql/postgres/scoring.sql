-- The path of a scalar prediction. PL/Python can run no query in a parallel plan, so rights are
-- checked, and blobs fetched, here in SQL. The functions in Python are declared in ddl.py.

-- The settings make a row's text the same in every session.
CREATE OR REPLACE FUNCTION automl.row_json(anyelement) RETURNS text
    LANGUAGE internal STABLE STRICT PARALLEL SAFE
    SET extra_float_digits = 1 SET IntervalStyle = postgres SET lc_monetary = 'C'
    AS 'to_json';

-- The only way for a blob to reach a backend's scorer: from the catalog, by its secret ticket.
CREATE OR REPLACE FUNCTION automl.load(ticket text) RETURNS boolean
    STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN (
        WITH pieces AS (
            SELECT 0 AS position, f.content
            FROM automl.stored_versions v JOIN automl.stored_files f USING (name, version)
            WHERE v.ticket = load.ticket AND f.file = 'model'
            UNION ALL
            SELECT u.position, p.content
            FROM automl.stored_versions v JOIN automl.stored_version_pieces u USING (name, version)
            JOIN automl.stored_pieces p USING (hash) WHERE v.ticket = load.ticket
        )
        -- A piece that fails gives NULL, which must not be passed over.
        SELECT every(automl.cache_blob(
            load.ticket, content, position, (SELECT count(*) FROM pieces),
            current_setting('automl.cache_size', true)
        ) IS TRUE) FROM pieces
    );

-- A revoke renews a model's tickets, so each statement confirms one before it scores with it.
CREATE OR REPLACE FUNCTION automl.confirm(ticket text) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM automl.stored_versions v WHERE v.ticket = confirm.ticket;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF automl.admit(ticket) THEN
        RETURN true;
    END IF;
    RETURN automl.load(ticket);
END $$;

CREATE OR REPLACE FUNCTION automl.name_exists(name text) RETURNS boolean
    STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN EXISTS (SELECT FROM automl.stored_names n WHERE n.name = name_exists.name);

-- Python leaves its error here and returns NULL, since PL/Python would add a class and a traceback.
CREATE OR REPLACE FUNCTION automl.raise_error(result anyelement) RETURNS anyelement
    LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    error text[] := automl.take_error();
BEGIN
    IF error IS NULL THEN
        RETURN result;
    ELSIF error[3] IS NULL THEN
        RAISE USING ERRCODE = error[1], MESSAGE = error[2];
    END IF;
    RAISE USING ERRCODE = error[1], MESSAGE = error[2], HINT = error[3];
END $$;

CREATE OR REPLACE FUNCTION automl.loaded(ticket text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF automl.is_cached(ticket) THEN
        RETURN ticket;
    ELSIF automl.confirm(ticket) THEN
        RETURN ticket;
    END IF;
    RETURN automl.raise_error(NULL::text);
END $$;

-- Being STABLE, it reads with the statement's snapshot: one statement never mixes versions.
-- A session that forces JIT would otherwise compile the query here anew for every row.
CREATE OR REPLACE FUNCTION automl.serve(model text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET jit = off AS $$
DECLARE
    found_ticket text;
BEGIN
    IF strpos(model, '@'::text) = 0 THEN
        SELECT ticket INTO found_ticket FROM automl.tickets WHERE name = model AND active;
    ELSE
        SELECT ticket INTO found_ticket FROM automl.tickets
        WHERE name = split_part(model, '@'::text, 1) AND reference = model;
    END IF;
    IF found_ticket IS NULL THEN
        PERFORM automl.explain_missing(
            model,
            ARRAY(SELECT reference FROM automl.tickets ORDER BY version),
            automl.name_exists(split_part(model, '@'::text, 1))
        );
        RETURN automl.raise_error(NULL::text);
    END IF;
    RETURN automl.loaded(found_ticket);
END $$;
