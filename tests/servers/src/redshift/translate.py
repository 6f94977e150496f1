"""Turns a statement of Redshift's into one of Postgres's, or refuses it."""

import hashlib
import re

TOKEN = re.compile(
    r"""'(?:[^'\\]+|\\.|'')*+'|"(?:[^"]|"")*"|--[^\n]*|/\*.*?\*/|\w+|.""", re.DOTALL
)
LONGEST_STATEMENT = 16 << 20

# Matched against the shape of a statement: see `shape`.
REFUSED = {
    r"\b(stdin|stdout)\b": "COPY from or to the client",
    r"^(savepoint|release)\b": "a savepoint",
    r"^create (unique )?index\b": "an index",
    r"\bis not distinct from\b": "IS NOT DISTINCT FROM",
    r"\b(returning|on conflict|distinct on|filter \(|array \[|lateral)": "this syntax",
    r"\b(pg_advisory\w*|pg_try_advisory\w*|pg_temp|convert_to)\b": "this name",
    r"(\bas|: :|\") (bytea|jsonb?|uuid)\b": "this type",
    r"\bcollate \"": "a named collation",
    r"^(delete from|merge into) \S+( \. \S+)? (?!using\b|where\b|\.)": "this alias",
    r"^merge .* using \(": "MERGE from a subquery",
    r"^merge .* matched and\b": "a condition on a clause of MERGE",
    r"^merge (?!.* when matched .* when not matched )": "MERGE without both clauses",
    r"^merge .* when matched .* when matched ": "MERGE with two MATCHED clauses",
    r"^alter table .* add .* , add ": "adding several columns at once",
    r"^fetch forward (?!1000 )\d{4}": "a FETCH of over 1000 rows on one node",
    r"^set (?!extra_float_digits to [12]$|search_path|timezone|datestyle|statement_)": (
        "this setting"
    ),
}

# Applied outside strings and quoted names.
REWRITTEN = {
    r"\b(varbyte|binary varying)(\(\d+\))?": "bytea",
    r"\bsuper\b": "jsonb",
    r"(\bas |::)text\b": r"\1varchar(256)",
    r"\b(collate|version|format_type)\(": r"redshift_\1(",
    r"\bto role\b": "to",
    r"\bpg_catalog\.pg_type\b": "pg_catalog.redshift_types()",
    r"\bpg_range\b": "redshift_has_no_pg_range",
}
NAMES = r"""\((?:"(?:[^"]|"")*"|[, ])*\)"""
LAYOUT = re.compile(rf" (DISTSTYLE \w+|DISTKEY {NAMES}|\w+ SORTKEY {NAMES})")


class Refused(Exception):
    """Redshift would not run the statement."""


def quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def unquote(token: str) -> str:
    return re.sub(r"\\(.)|'(')", r"\1\2", token[1:-1], flags=re.DOTALL)


def shape(tokens: list[str]) -> str:
    """Words and signs in lower case, with a bare quote for each string and name."""
    solid = (t for t in tokens if not t.isspace() and not t.startswith(("--", "/*")))
    return " ".join(t[0] if t[0] in "'\"" else t.lower() for t in solid)


def shortened(name: str) -> str:
    """Redshift's names have up to 127 bytes, and Postgres's up to 63."""
    whole = name.encode()[:127]
    return name if len(whole) < 64 else name[:8] + hashlib.md5(whole).hexdigest()


def translate(sql: str, in_transaction: bool) -> str:
    if len(sql.encode()) > LONGEST_STATEMENT:
        raise Refused("the statement is over 16 MB")
    statements: list[list[str]] = [[]]
    for token in TOKEN.findall(LAYOUT.sub("", sql) if sql[:6] == "CREATE" else sql):
        if token == ";":
            statements.append([])
        else:
            statements[-1].append(token)
    return ";".join(statement(tokens, in_transaction) for tokens in statements)


def statement(tokens: list[str], in_transaction: bool) -> str:
    form = shape(tokens)
    if re.fullmatch("set enable_case_sensitive_identifier to (off|false)", form):
        return ""
    for pattern, what in REFUSED.items():
        if re.search(pattern, form):
            raise Refused(f"{what} is not supported")
    if in_transaction and re.match(r"alter table .* alter column \S+ type ", form):
        raise Refused("ALTER TABLE ALTER COLUMN cannot run inside a transaction block")

    reads_catalog = "pg_class" in form
    pieces, code = [], []
    for token in [*tokens, ""]:
        if token[:1] not in "'\"":
            code.append(token)
            continue
        text = "".join(code)
        for pattern, replacement in REWRITTEN.items():
            text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
        if token.startswith('"'):
            token = '"' + shortened(token[1:-1].encode().lower().decode()) + '"'
        elif token and reads_catalog:
            token = "'" + shortened(token[1:-1]) + "'"
        pieces += [text, token]
        code = []
    commits = in_transaction and form.startswith("truncate ")
    return "".join(pieces) + ("\n; COMMIT; BEGIN" if commits else "")
