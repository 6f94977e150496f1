-- For each of the given types, a text that changes with any enum label or composite field that it is made of, and
-- whether it has a binary form that fails because a part of it has none.
WITH RECURSIVE used (root, oid) AS (
    SELECT oid, oid FROM unnest('{:oids}'::oid[]) AS oid
    UNION
    SELECT root, part.oid
    FROM used JOIN pg_type t USING (oid), LATERAL (
        SELECT t.typbasetype
        UNION ALL SELECT t.typelem
        UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
    ) AS part (oid)
)
SELECT root, md5(string_agg(version, ' ' ORDER BY version)),
    bool_or(t.typsend::oid = 0) AND bool_or(t.oid = root AND t.typsend::oid <> 0)
FROM used JOIN pg_type t USING (oid) LEFT JOIN LATERAL (
    SELECT concat_ws(':', e.oid, e.xmin) FROM pg_enum e WHERE enumtypid = t.oid
    UNION ALL SELECT concat_ws(':', attrelid, attnum, a.xmin) FROM pg_attribute a WHERE attrelid = t.typrelid AND attnum > 0
) AS part (version) ON true
GROUP BY root
