CREATE SCHEMA automl;
COMMENT ON SCHEMA automl IS 'The catalog of fitted models';
GRANT USAGE ON SCHEMA automl TO PUBLIC;

-- PL/Python under a name of our own, so that CREATE EXTENSION automl needs nothing created first.
-- Like plpython3u it is untrusted: only a superuser can write functions in it.
CREATE FUNCTION automl.python_handler() RETURNS language_handler
    LANGUAGE c AS '$libdir/plpython3', 'plpython3_call_handler';
CREATE FUNCTION automl.python_inline_handler(internal) RETURNS void
    LANGUAGE c STRICT AS '$libdir/plpython3', 'plpython3_inline_handler';
CREATE LANGUAGE automl_python HANDLER automl.python_handler INLINE automl.python_inline_handler;
