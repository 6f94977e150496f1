"""The wheel brings the command, finds adapters as the command does, and is typed."""

import http.client
import importlib.metadata
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PATIENCE, command, rows, write

import alluvia

INSTALLED = Path(alluvia.__file__).parent


@pytest.mark.parametrize("program", [["alluvia"], [sys.executable, "-m", "alluvia"]])
def test_the_command_has_the_modules_version_and_its_own_exit_codes(program):
    assert command(*program, "--version").stdout == f"alluvia {alluvia.__version__}\n"
    assert alluvia.__version__ == importlib.metadata.version("alluvia-data")
    command(*program, "run", code=2)


def test_the_wheel_brings_two_adapters_and_needs_no_other_package():
    adapters = json.loads(command("alluvia", "adapter", "list", "--json").stdout)["adapters"]
    assert [(it["name"], it["error"]) for it in adapters] == [("duckdb", None), ("postgres", None)]
    assert all(INSTALLED.resolve() in Path(it["path"]).parents for it in adapters)
    assert not importlib.metadata.requires("alluvia-data")


def test_an_adapter_that_the_command_installs_by_name_is_found_at_once():
    write("alluvia.yaml", "connectors:\n  ids: {driver: faulty}\n")
    write("models/ids.yaml", "connector: ids\nsql: SELECT id\noutput: {connector: duckdb}\n")
    project = alluvia.Project()
    with pytest.raises(alluvia.RunError, match="alluvia adapter install faulty"):
        project.run()
    command("alluvia", "adapter", "install", "faulty", cwd=os.environ["TEST_DIST"])
    project.run()
    assert rows(project, "FROM ids ORDER BY 1") == [(1,), (2,), (3,)]


def test_an_adapter_of_the_wheel_installs_without_rust():
    command("alluvia", "adapter", "install", "postgres")


def test_a_webhook_is_told_though_the_script_ends_first(shop):
    with open("shop/alluvia.yaml", "a") as settings, socket.create_server(("127.0.0.1", 0)) as receiver:
        print(f"webhooks: [{{url: 'http://127.0.0.1:{receiver.getsockname()[1]}/'}}]", file=settings, flush=True)
        write("shop/models/broken.sql", "SELECT missing")
        command(sys.executable, "-c", "import alluvia; alluvia.Project('shop').run()", code=1)
        receiver.settimeout(PATIENCE)
        # The first attempt was made while the script ran. Only what outlives the script can make a second.
        receiver.accept()[0].close()
        with receiver.accept()[0] as connection, connection.makefile("rwb") as stream:
            assert stream.readline().startswith(b"POST")
            assert b"broken" in stream.read(int(http.client.parse_headers(stream)["Content-Length"]))
            stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def test_no_file_needs_libpython_or_a_newer_c_library_than_the_tag_says():
    programs = [INSTALLED / "_release/bin/alluvia", *INSTALLED.rglob("*.so"), *INSTALLED.rglob("*.dylib")]
    assert len(programs) == 5
    lister = ["otool", "-L"] if sys.platform == "darwin" else ["readelf", "--dynamic", "--version-info"]
    needs = subprocess.check_output([*lister, *programs], text=True)
    assert "libpython" not in needs
    if sys.platform == "linux":
        tag = re.search(r"abi3-manylinux_2_(\d+)", importlib.metadata.distribution("alluvia-data").read_text("WHEEL"))
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= int(tag[1])


def test_a_type_checker_sees_the_packages_types():
    write("use.py", "import alluvia\nalluvia.Project().run(threads='4').models[0].rows.insreted\n")
    said = command(sys.executable, "-m", "mypy", "--strict", "use.py", code=1).stdout
    assert re.findall(r"\[([a-z-]+)\]$", said, re.MULTILINE) == ["attr-defined", "arg-type"]
