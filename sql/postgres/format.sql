-- The highest number here is the catalog's format. A dump of the extension carries these rows, so
-- the trigger also meets a dump that a newer version wrote. @format@ is the highest that we know.
CREATE TABLE IF NOT EXISTS automl.migrations (number integer NOT NULL);

CREATE OR REPLACE FUNCTION automl.refuse_newer_format(number integer) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF number > @format@ THEN
        RAISE USING ERRCODE = '55000', HINT = 'Upgrade dbautoml.', MESSAGE = format(
            'A newer dbautoml wrote this catalog: it is in format %s, and this one reads up to %s',
            number, @format@
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION automl.admit_migration() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM automl.refuse_newer_format(NEW.number);
    IF EXISTS (SELECT FROM automl.migrations WHERE number = NEW.number) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER admit BEFORE INSERT ON automl.migrations
    FOR EACH ROW EXECUTE FUNCTION automl.admit_migration();

SELECT automl.refuse_newer_format(max(number)) FROM automl.migrations;
