-- What would be lost with the relation `it` and cannot be made again, and whether a refill keeps it.
SELECT format('its owner, %s,', relowner::regrole), TRUE
FROM it WHERE NOT pg_has_role(relowner, 'USAGE')
UNION ALL
SELECT 'its partitioning', TRUE FROM it WHERE relkind = 'p'
UNION ALL
SELECT format('its parent %s', inhparent::regclass), TRUE FROM it JOIN pg_inherits ON inhrelid = it.oid
UNION ALL
SELECT format('its child %s', inhrelid::regclass), relkind = 'p' FROM it JOIN pg_inherits ON inhparent = it.oid
UNION ALL
SELECT format('its generated column %I', attname), TRUE
FROM it JOIN pg_attribute ON attrelid = it.oid WHERE attgenerated <> '' AND NOT attisdropped
UNION ALL
SELECT 'its security label', TRUE
FROM it JOIN pg_seclabel ON classoid = 'pg_class'::regclass AND objoid = it.oid
UNION ALL
SELECT pg_describe_object(classid, objid, objsubid), TRUE
FROM it JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = reltype
WHERE deptype = 'n' AND classid <> 'pg_rewrite'::regclass
UNION ALL
SELECT pg_describe_object(classid, objid, objsubid), TRUE
FROM it
JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = it.oid
LEFT JOIN pg_class other ON classid = 'pg_class'::regclass AND other.oid = objid
WHERE coalesce(other.relkind NOT IN ('i', 'I', 't'), TRUE)
    AND classid <> ALL (
        '{pg_attrdef, pg_constraint, pg_policy, pg_rewrite, pg_statistic_ext, pg_trigger, pg_type}'::regclass[]
    )
