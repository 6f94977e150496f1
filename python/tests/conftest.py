"""Scratch projects and databases. `tests/e2e/src/python.rs` installs the wheel and runs these tests."""

import os
import subprocess
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow
import pytest

import alluvia

CHECKOUT = Path(__file__).parents[2]
# Only a hang reaches this, however busy the machine is.
PATIENCE = 300


def command(*arguments, code=0, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE, check=False, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def wait_until(happened):
    limit = time.monotonic() + PATIENCE
    while not happened():
        assert time.monotonic() < limit, "gave up waiting"
        time.sleep(0.01)


def rows(project, sql, connector=None):
    return [tuple(row.values()) for row in pyarrow.table(project.query(sql, connector=connector)).to_pylist()]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def blocks(page, language):
    """The text of each block of code in a page of the manual."""
    parts = (CHECKOUT / "docs" / page).read_text().split("```")[1::2]
    found = [part.split("\n", 1)[1] for part in parts if part.startswith(f"{language}\n")]
    assert found
    return found


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test has a working folder and an empty home of its own."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    """The project that `alluvia init` makes, which is not the working folder."""
    command("alluvia", "init", "shop")
    return alluvia.Project("shop")


@pytest.fixture
def dsn():
    """The URL of a new Postgres database."""
    server, name = os.environ["TEST_POSTGRES"], f"python_{uuid.uuid4().hex}"
    write("server/alluvia.yaml", f"connectors:\n  server: {{driver: postgres, dsn: '{server}'}}\n")
    alluvia.Project("server").query(f"CREATE DATABASE {name}", connector="server")
    return urlsplit(server)._replace(path=name).geturl()


@pytest.fixture
def both(dsn):
    """A project with no models, whose tables go to DuckDB, and which has the connector `postgres` too."""
    write(
        "both/alluvia.yaml",
        "default_connector: duckdb\nconnectors:\n"
        "  duckdb: {driver: duckdb, path: warehouse.duckdb, auto_install_extensions: false}\n"
        f"  postgres: {{driver: postgres, dsn: '{dsn}'}}\n",
    )
    return alluvia.Project("both")
