-- The parts that take time to set, and so are set on the stage before readers are shut out: what
-- each is, as properties.sql has it, the column without which it lapses, the statement for the stage,
-- and the one that finishes it after the swap. An index has another name until the old one is gone.
, stage (name) AS (VALUES (:stage)), part (turn, what, col, early, late) AS (
    SELECT 1, 'the tablespace', ''::text, format('ALTER TABLE %s SET TABLESPACE %I', stage.name, spcname), ''
    FROM stage, it JOIN pg_tablespace t ON t.oid = reltablespace
    UNION ALL
    SELECT 2, format('the NOT NULL on column %I', attname), attname,
        format('ALTER TABLE %s ALTER %I SET NOT NULL', stage.name, attname), ''
    FROM stage, it JOIN pg_attribute ON attrelid = it.oid
    WHERE attnotnull AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 3, format('constraint %I', conname), '',
        format('ALTER TABLE %s ADD CONSTRAINT _alv_%s %s', stage.name, k.oid, pg_get_constraintdef(k.oid)),
        format('ALTER TABLE %s RENAME CONSTRAINT _alv_%s TO %I', it.name, k.oid, conname)
    FROM stage, it JOIN pg_constraint k ON conrelid = it.oid
    WHERE contype IN ('p', 'u', 'x', 'c', 'f') AND confrelid <> it.oid
    UNION ALL
    SELECT 3, format('index %I', c.relname), '',
        format('%s _alv_%s ON %s', verb, c.oid, stage.name)
            || substr(pg_get_indexdef(c.oid), 1 + length(format('%s %I ON %s', verb, c.relname, it.name))),
        format('ALTER INDEX %s._alv_%s RENAME TO %I', it.relnamespace::regnamespace, c.oid, c.relname)
    FROM stage, it JOIN pg_index ON indrelid = it.oid JOIN pg_class c ON c.oid = indexrelid,
        concat('CREATE ', CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX') AS verb
    WHERE indisvalid AND obj_description(c.oid, 'pg_class') IS DISTINCT FROM :mark
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype IN ('p', 'u', 'x'))
)
SELECT what, col, early, late FROM part ORDER BY turn
