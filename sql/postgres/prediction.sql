-- A function's type cannot depend on the model that it names, and text would sort 9.5 above 100.
-- So a prediction is text inside, and acts as a number or a boolean wherever one is wanted.
CREATE TYPE automl.prediction;
CREATE FUNCTION automl.prediction_in(cstring) RETURNS automl.prediction
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'textin';
CREATE FUNCTION automl.prediction_out(automl.prediction) RETURNS cstring
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'textout';
CREATE FUNCTION automl.prediction_receive(internal) RETURNS automl.prediction
    LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'textrecv';
CREATE FUNCTION automl.prediction_send(automl.prediction) RETURNS bytea
    LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'textsend';
CREATE TYPE automl.prediction (
    INPUT = automl.prediction_in, OUTPUT = automl.prediction_out,
    RECEIVE = automl.prediction_receive, SEND = automl.prediction_send, LIKE = text
);
COMMENT ON TYPE automl.prediction IS 'A predicted label or number';

CREATE CAST (text AS automl.prediction) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (varchar AS automl.prediction) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (automl.prediction AS float8) WITH INOUT AS IMPLICIT;
CREATE CAST (automl.prediction AS boolean) WITH INOUT AS IMPLICIT;
CREATE CAST (automl.prediction AS text) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (automl.prediction AS numeric) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS float4) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS date) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS uuid) WITH INOUT AS ASSIGNMENT;
-- A set of labels is spelled as an array is.
CREATE CAST (automl.prediction AS text[]) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS varchar[]) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS int2[]) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS int4[]) WITH INOUT AS ASSIGNMENT;
CREATE CAST (automl.prediction AS int8[]) WITH INOUT AS ASSIGNMENT;

-- Through numeric, which rounds 12.5 where the integers' own input would refuse it.
CREATE FUNCTION automl.prediction_int2(automl.prediction) RETURNS int2
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION automl.prediction_int4(automl.prediction) RETURNS int4
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::numeric;
CREATE FUNCTION automl.prediction_int8(automl.prediction) RETURNS int8
    IMMUTABLE STRICT PARALLEL SAFE RETURN $1::numeric;
CREATE CAST (automl.prediction AS int2) WITH FUNCTION automl.prediction_int2 AS ASSIGNMENT;
CREATE CAST (automl.prediction AS int4) WITH FUNCTION automl.prediction_int4 AS ASSIGNMENT;
CREATE CAST (automl.prediction AS int8) WITH FUNCTION automl.prediction_int8 AS ASSIGNMENT;

-- Numbers come first, in their order, and then other text. '007' and '7' differ, by their text.
CREATE FUNCTION automl.prediction_number(automl.prediction) RETURNS numeric
    IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN $1::text ~ '^-?[0-9]{1,200}([.][0-9]{1,200})?(e[-+]?[0-9]{1,3})?$'
                THEN $1::numeric ELSE 'NaN' END;
CREATE FUNCTION automl.prediction_compare(automl.prediction, automl.prediction) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE
    RETURN coalesce(
        nullif(numeric_cmp(automl.prediction_number($1), automl.prediction_number($2)), 0),
        bttextcmp($1::text, $2::text)
    );
CREATE FUNCTION automl.prediction_eq(automl.prediction, automl.prediction) RETURNS boolean
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteaeq';
CREATE FUNCTION automl.prediction_ne(automl.prediction, automl.prediction) RETURNS boolean
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteane';
CREATE FUNCTION automl.prediction_hash(automl.prediction) RETURNS integer
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'hashvarlena';
CREATE FUNCTION automl.prediction_lt(automl.prediction, automl.prediction) RETURNS boolean
    IMMUTABLE PARALLEL SAFE RETURN automl.prediction_compare($1, $2) < 0;
CREATE FUNCTION automl.prediction_le(automl.prediction, automl.prediction) RETURNS boolean
    IMMUTABLE PARALLEL SAFE RETURN automl.prediction_compare($1, $2) <= 0;
CREATE FUNCTION automl.prediction_ge(automl.prediction, automl.prediction) RETURNS boolean
    IMMUTABLE PARALLEL SAFE RETURN automl.prediction_compare($1, $2) >= 0;
CREATE FUNCTION automl.prediction_gt(automl.prediction, automl.prediction) RETURNS boolean
    IMMUTABLE PARALLEL SAFE RETURN automl.prediction_compare($1, $2) > 0;

CREATE OPERATOR = (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES
);
CREATE OPERATOR <> (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel
);
CREATE OPERATOR < (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_lt
);
CREATE OPERATOR <= (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_le
);
CREATE OPERATOR >= (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_ge
);
CREATE OPERATOR > (
    LEFTARG = automl.prediction, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_gt
);
CREATE OPERATOR CLASS automl.prediction_order DEFAULT FOR TYPE automl.prediction USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 automl.prediction_compare;
CREATE OPERATOR CLASS automl.prediction_hash DEFAULT FOR TYPE automl.prediction USING hash AS
    OPERATOR 1 =, FUNCTION 1 automl.prediction_hash;

-- An enum has no implicit cast to anything, so comparing with one takes operators of its own.
CREATE FUNCTION automl.prediction_eq(automl.prediction, anyenum) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT $1::text = $2::text';
CREATE FUNCTION automl.prediction_eq(anyenum, automl.prediction) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT $1::text = $2::text';
CREATE FUNCTION automl.prediction_ne(automl.prediction, anyenum) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT $1::text <> $2::text';
CREATE FUNCTION automl.prediction_ne(anyenum, automl.prediction) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT $1::text <> $2::text';
CREATE OPERATOR = (LEFTARG = automl.prediction, RIGHTARG = anyenum, FUNCTION = automl.prediction_eq);
CREATE OPERATOR = (LEFTARG = anyenum, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_eq);
CREATE OPERATOR <> (LEFTARG = automl.prediction, RIGHTARG = anyenum, FUNCTION = automl.prediction_ne);
CREATE OPERATOR <> (LEFTARG = anyenum, RIGHTARG = automl.prediction, FUNCTION = automl.prediction_ne);

CREATE FUNCTION automl.prediction_larger(automl.prediction, automl.prediction)
    RETURNS automl.prediction IMMUTABLE STRICT PARALLEL SAFE RETURN greatest($1, $2);
CREATE FUNCTION automl.prediction_smaller(automl.prediction, automl.prediction)
    RETURNS automl.prediction IMMUTABLE STRICT PARALLEL SAFE RETURN least($1, $2);
CREATE AGGREGATE max(automl.prediction) (
    SFUNC = automl.prediction_larger, COMBINEFUNC = automl.prediction_larger,
    STYPE = automl.prediction, PARALLEL = SAFE
);
CREATE AGGREGATE min(automl.prediction) (
    SFUNC = automl.prediction_smaller, COMBINEFUNC = automl.prediction_smaller,
    STYPE = automl.prediction, PARALLEL = SAFE
);
