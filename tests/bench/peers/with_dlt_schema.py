"""Replaces a copy of a Postgres schema in DuckDB: with_dlt_schema.py FOLDER DSN."""

import sys

import dlt
from dlt.sources.sql_database import sql_database

folder, dsn = sys.argv[1:]
tables = sql_database(
    dsn.replace("postgresql:", "postgresql+psycopg:"),
    backend="connectorx",
    backend_kwargs={"conn": dsn, "return_type": "arrow_stream"},
    reflection_level="full_with_precision",
)
pipeline = dlt.pipeline(
    "bench",
    pipelines_dir=f"{folder}/pipelines",
    destination=dlt.destinations.duckdb(f"{folder}/dlt.duckdb"),
    dataset_name="loaded",
)
pipeline.run(tables, write_disposition="replace", loader_file_format="parquet")
