-- A JSON object for each table that passes :filter. It reads only the catalog's own tables, so it takes no lock on
-- a user's table, and sees what its snapshot sees. An `xmin` stands for a row that may change and then change back.
SELECT json_build_object(
    'oid', c.oid::bigint,
    'schema', n.nspname,
    'name', c.relname,
    'is_readable', has_table_privilege(c.oid, 'SELECT'),
    'has_heirs', c.relkind = 'r' AND c.relhassubclass,
    'columns_ever', c.relnatts,
    'columns', ARRAY(
        SELECT json_build_array(attname, atttypid::bigint, atttypmod, attnum, CASE WHEN attgenerated <> '' THEN (
            SELECT concat_ws(':', d.oid, d.xmin) FROM pg_attrdef d WHERE adrelid = attrelid AND adnum = attnum
        ) END)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    ),
    'key', (
        SELECT json_build_array(array_agg(attname ORDER BY place), indimmediate, indexrelid::bigint)
        FROM pg_index
        CROSS JOIN unnest(indkey) WITH ORDINALITY AS part (number, place)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
        WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
        GROUP BY indexrelid, indisreplident, indisprimary, indimmediate
        HAVING every(coalesce(attnotnull, false))
        ORDER BY indisreplident DESC, indisprimary DESC, count(*), indexrelid LIMIT 1
    ),
    'parts', ARRAY(
        WITH RECURSIVE tree (oid, attached) AS (
            SELECT c.oid, ''
            UNION ALL
            SELECT inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid WHERE c.relkind = 'p'
        )
        SELECT json_build_object(
            'oid', p.oid::bigint,
            'schema_oid', p.relnamespace::bigint,
            'sql_name', format('%s.%I', p.relnamespace::regnamespace, p.relname),
            'owner', p.relowner::regrole::text,
            'is_owned', pg_has_role(p.relowner, 'USAGE'),
            'kind', p.relkind,
            'is_permanent', p.relpersistence = 'p',
            'file', p.relfilenode::bigint,
            'attached', attached || ':' || coalesce((
                SELECT max(d.xmin::text) FROM pg_depend d
                WHERE classid = 'pg_class'::regclass AND objid = p.oid AND refclassid = 'pg_namespace'::regclass
            ), ''),
            'logs_whole_rows', p.relreplident = 'f',
            'identity', ARRAY(
                SELECT attname FROM pg_index
                JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
                WHERE indrelid = p.oid AND indisvalid AND indimmediate
                    AND CASE p.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
            )
        )
        FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) p ORDER BY p.oid
    )
)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND :filter
ORDER BY n.nspname, c.relname
