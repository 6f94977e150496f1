-- The views that read `it`, deepest last. The bound ends a cycle, which then fails to be dropped.
, reader (oid, depth) AS (
    SELECT oid, 0 FROM it
    UNION
    SELECT ev_class, depth + 1
    FROM reader
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = reader.oid
    JOIN pg_rewrite rule ON classid = 'pg_rewrite'::regclass AND rule.oid = objid
    WHERE rulename = '_RETURN' AND ev_class <> reader.oid AND depth < 1000
)
SELECT oid, rtrim(pg_get_viewdef(oid), ';')
FROM reader
WHERE depth > 0
GROUP BY oid
ORDER BY max(depth), oid
