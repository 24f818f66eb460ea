-- What the view of a forecast model selects from. Its Python side is timeline.py.
CREATE OR REPLACE FUNCTION automl.timeline(
    ticket text, columns text, history bytea[], future_columns text, future bytea[]
) RETURNS TABLE (
    series text, ts timestamp, actual double precision, forecast double precision,
    low double precision, high double precision, keys json, is_total boolean, model_version text
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM automl.view_timeline($1, $2, $3, $4, $5) AS t (
        series text, ts timestamp, actual double precision, forecast double precision,
        low double precision, high double precision, keys json, is_total boolean, model_version text
    );
    PERFORM automl.raise_error(0);
END $$;
