-- All that is set on the relation `it`, in the order to restore it: what each part is, the column
-- without which it lapses, the kind of relation that alone can have it, and its statement.
, col AS (
    SELECT a.*, name FROM it JOIN pg_attribute a ON attrelid = it.oid WHERE attnum > 0 AND NOT attisdropped
), ind AS (
    SELECT i.*, name, c.relname AS index_name
    FROM it JOIN pg_index i ON indrelid = it.oid JOIN pg_class c ON c.oid = indexrelid
    WHERE indisvalid AND obj_description(indexrelid, 'pg_class') IS DISTINCT FROM :mark
), part (turn, what, col, kind, statement) AS (
    SELECT 1, 'an option', ''::text, kind, statement FROM it, (:options) AS options (statement)
    UNION ALL
    SELECT 1, 'the tablespace', '', '', format('ALTER TABLE %s SET TABLESPACE %I', name, spcname)
    FROM it JOIN pg_tablespace t ON t.oid = reltablespace
    UNION ALL
    SELECT 2, format('the default of column %I', attname), attname, '',
        format('ALTER TABLE %s ALTER %I SET DEFAULT %s', name, attname, pg_get_expr(adbin, adrelid))
    FROM col JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    UNION ALL
    SELECT 2, format('the NOT NULL on column %I', attname), attname, '',
        format('ALTER TABLE %s ALTER %I SET NOT NULL', name, attname)
    FROM col WHERE attnotnull
    UNION ALL
    SELECT 2, format('the statistics target of column %I', attname), attname, '',
        format('ALTER TABLE %s ALTER %I SET STATISTICS %s', name, attname, attstattarget)
    FROM col WHERE attstattarget >= 0
    UNION ALL
    SELECT 3, format('constraint %I', conname), '', '',
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid))
    FROM it JOIN pg_constraint k ON conrelid = it.oid WHERE contype IN ('p', 'u', 'x', 'c', 'f')
    UNION ALL
    SELECT 3, format('index %I', index_name), '', '', pg_get_indexdef(indexrelid)
    FROM ind
    WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype IN ('p', 'u', 'x'))
    UNION ALL
    SELECT 4, 'the clustering', '', '', format('ALTER TABLE %s CLUSTER ON %I', name, index_name)
    FROM ind WHERE indisclustered
    UNION ALL
    SELECT 4, 'the replica identity', '', '', format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', name, index_name)
    FROM ind WHERE indisreplident
    UNION ALL
    SELECT 4, 'the replica identity', '', '',
        format('ALTER TABLE %s REPLICA IDENTITY %s', name, CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END)
    FROM it WHERE relkind = 'r' AND relreplident IN ('f', 'n')
    UNION ALL
    SELECT 4, format('statistics %I', stxname), '', '', pg_get_statisticsobjdef(s.oid)
    FROM it JOIN pg_statistic_ext s ON stxrelid = it.oid
    UNION ALL
    SELECT 4, format('%s %I', lower(word), label), '', '', definition || CASE state
        WHEN 'O' THEN ''
        ELSE format('; ALTER TABLE %s %s %s %I', name,
            CASE state WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, word, label)
        END
    FROM it, LATERAL (
        SELECT 'TRIGGER', tgname, tgenabled, pg_get_triggerdef(oid)
        FROM pg_trigger WHERE tgrelid = it.oid AND NOT tgisinternal
        UNION ALL
        SELECT 'RULE', rulename, ev_enabled, pg_get_ruledef(oid)
        FROM pg_rewrite WHERE ev_class = it.oid AND rulename <> '_RETURN'
    ) AS action (word, label, state, definition)
    UNION ALL
    SELECT 4, format('policy %I', policyname), '', '', concat(
        format('CREATE POLICY %I ON %s AS %s FOR %s TO ', policyname, name, permissive, cmd),
        (SELECT string_agg(quote_ident(grantee), ', ') FROM unnest(roles) AS grantee),
        ' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')')
    FROM it JOIN pg_policies ON format('%I.%I', schemaname, tablename) = name
    UNION ALL
    SELECT 4, 'the row security', '', '', format('ALTER TABLE %s %s ROW LEVEL SECURITY', name, word)
    FROM it, LATERAL (VALUES ('ENABLE', relrowsecurity), ('FORCE', relforcerowsecurity)) AS flag (word, is_set)
    WHERE is_set
    UNION ALL
    SELECT 5, 'the comment', '', '', format('COMMENT ON RELATION %s IS %L', name, obj_description(oid, 'pg_class'))
    FROM it WHERE obj_description(oid, 'pg_class') IS NOT NULL
    UNION ALL
    SELECT 5, 'a comment', attname, '', format('COMMENT ON COLUMN %s.%I IS %L', name, attname, description)
    FROM col JOIN pg_description ON classoid = 'pg_class'::regclass AND objoid = attrelid AND objsubid = attnum
    UNION ALL
    SELECT DISTINCT 5, 'a comment', '', '', format('COMMENT ON %s %s IS %L',
        CASE type WHEN 'table constraint' THEN 'constraint' WHEN 'statistics object' THEN 'statistics' ELSE type END,
        identity, description)
    FROM it
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = it.oid AND deptype = 'a'
    JOIN pg_description ON classoid = classid AND objoid = objid, pg_identify_object(classid, objid, 0)
    WHERE type <> 'index' OR objid IN (SELECT indexrelid FROM ind)
    UNION ALL
    SELECT 6, 'the owner', '', '', format('ALTER TABLE %s OWNER TO %s', name, relowner::regrole) FROM it
    UNION ALL
    SELECT 7, 'a grant', attname, '', concat(
        'GRANT ', privilege_type, ' (' || quote_ident(attname) || ')', ' ON ', name,
        ' TO ', coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM it, LATERAL (SELECT NULL, relacl UNION ALL SELECT attname, attacl FROM col) AS held (attname, acl), aclexplode(acl)
    WHERE grantee <> relowner
    UNION ALL
    SELECT 8, 'the query', '', kind, format('REFRESH MATERIALIZED VIEW %s', name)
    FROM it WHERE relkind = 'm' AND relispopulated
)
SELECT what, col, kind, statement FROM part ORDER BY turn
