"""Temporary PostgreSQL, PgBouncer and Temporal servers on free loopback ports. `.ci/install-servers` installs them."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
lazy import psycopg

TOOLS_DIRECTORY = Path(__file__).parent.parent / ".tools"
PASSWORD = "never-print-me"
MAX_START_ATTEMPTS = 3
START_TIMEOUT_SECONDS = 120


def find_executable(name):
    postgres_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    directories = [*TOOLS_DIRECTORY.glob("*/bin"), *postgres_directories, "/usr/sbin"]
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(map(str, directories)))
    if not path:
        raise RuntimeError(f"{name} is not installed. Run .ci/install-servers.")
    return Path(path).resolve()


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def is_port_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A server process as a context manager. After `stop`, `start` restarts it with the same port and data."""

    stop_signal = signal.SIGKILL
    user = None

    def __init__(self, *, fsync=False):
        self.fsync = fsync

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="gatewright-server-"))
        self.port = find_free_port()
        self.create_files()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        # Deleting thousands of small files takes many seconds, so it runs in the background.
        subprocess.run(["sh", "-c", 'rm -rf "$0" >/dev/null 2>&1 &', self.directory])

    def create_files(self):
        """Write the files that the server needs into `self.directory`."""

    def start(self):
        log_path = self.directory / "log"
        for _ in range(MAX_START_ATTEMPTS):  # Another process may briefly hold one of the server's ports.
            with log_path.open("a") as log_file:
                self.process = subprocess.Popen(
                    self.build_command(),
                    stdout=log_file,
                    stderr=log_file,
                    cwd=self.directory,
                    user=self.user,
                    env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                )
            deadline = time.monotonic() + START_TIMEOUT_SECONDS
            while self.process.poll() is None and time.monotonic() < deadline:
                if self.is_ready():
                    return
                time.sleep(0.05)
            self.stop()
            time.sleep(1)
        raise RuntimeError(f"The server did not start:\n{log_path.read_text()[-2000:]}")

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # Immediate shutdown: the next start runs crash recovery.
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def create_files(self):
        (self.directory / "password").write_text(PASSWORD)
        if self.user:
            for path in (self.directory, self.directory / "password"):
                shutil.chown(path, self.user)
        options = ["-D", "data", "-U", "gatewright", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale"]
        subprocess.run(
            [find_executable("initdb"), *options, "--no-sync"],
            cwd=self.directory,
            user=self.user,
            check=True,
            capture_output=True,
        )

    def build_command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"]
        options = [f"--{setting}" for setting in (*settings, f"fsync={self.fsync}", f"port={self.port}")]
        return [find_executable("initdb").with_name("postgres"), "-D", "data", *options]

    @property
    def url(self):
        return f"postgresql://gatewright:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def is_ready(self):
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_store(self):
        """Create an empty schema, which is much faster than creating a database, and return its URL."""
        schema = f"store_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"


class PgBouncer(Server):
    """A connection pooler for `postgres`. `settings` go in its `[pgbouncer]` section, such as `pool_mode`."""

    user = Postgres.user

    def __init__(self, postgres, **settings):
        super().__init__()
        self.postgres, self.settings = postgres, settings

    def create_files(self):
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "plain",
            "auth_file": "users.txt",
            "admin_users": "gatewright",
            "ignore_startup_parameters": "options",
        } | self.settings
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.directory / "users.txt").write_text(f'"gatewright" "{PASSWORD}"\n')
        if self.user:
            for path in (self.directory, *self.directory.iterdir()):
                shutil.chown(path, self.user)

    def build_command(self):
        return [find_executable("pgbouncer"), "pgbouncer.ini"]

    def is_ready(self):
        return is_port_open(self.port)

    def convert_url(self, direct_url):
        """Return the URL that reaches the database of `direct_url` through this pooler."""
        return direct_url.replace(f":{self.postgres.port}/", f":{self.port}/")


class Temporal(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def build_command(self):
        location_options = ["--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", "temporal.db"]
        quiet_options = [
            "--headless",
            "--log-level",
            "error",
            "--dynamic-config-value",
            "frontend.enableServerVersionCheck=false",
        ]
        synchronous = "FULL" if self.fsync else "OFF"
        pragmas = ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", f"synchronous={synchronous}"]
        return [find_executable("temporal"), "server", "start-dev", *location_options, *quiet_options, *pragmas]

    def is_ready(self):
        if not is_port_open(self.port):
            return False
        arguments = ["operator", "namespace", "describe", "-n", "default", "--address", self.address]
        return subprocess.run([find_executable("temporal"), *arguments], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
def postgres_db(postgres):
    return postgres.create_store()


@pytest.fixture(params=["sqlite", "postgresql"])
def new_db(request, tmp_path):
    """A function that returns the path or URL of a new, empty store. The test runs once for each backend."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").create_store
    return lambda: str(tmp_path / f"store-{secrets.token_hex(4)}.db")


@pytest.fixture
def db(new_db):
    return new_db()
