"""A private PostgreSQL cluster on a free loopback port."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

# No test cuts the machine's power, so none needs the syncs.
_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c shared_buffers=32MB"
_EMPTY_IT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid();
    DROP SCHEMA public CASCADE;
    CREATE SCHEMA public"""


def _binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, binaries, folder):
        self._binaries, self._folder = binaries, folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._numbers = itertools.count()
        self._unused = []
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--no-locale"
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-p {self.port} {_SETTINGS}")

    def stop(self):
        """As a crash does: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database):
        return f"postgresql://tester@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def database(self):
        """An empty one. Emptying a used one is much quicker than making another."""
        if self._unused:
            name = self._unused.pop()
        else:
            name = f"test_{next(self._numbers)}"
            self._administer("postgres", f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self._administer(name, _EMPTY_IT)
            self._unused.append(name)

    def dump(self, url):
        command = [self._binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def _administer(self, database, statement):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_cluster():
    pytest.importorskip("psycopg", reason="The PostgreSQL driver is not installed: use the postgres extra.")
    if not (binaries := _binaries()):
        pytest.skip("PostgreSQL's initdb is not installed.")
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="turngraph-postgres-") as folder:
        cluster = Cluster(binaries, folder)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
