-- The foreign keys that point at the table `it`: what each is, how to drop it, and how to add it.
SELECT
    format('foreign key %I of table %s', conname, conrelid::regclass),
    format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
    format(
        'ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L',
        conrelid::regclass, conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint')
    )
FROM it JOIN pg_constraint k ON confrelid = it.oid
WHERE contype = 'f' AND conparentid = 0
ORDER BY k.oid
