"""How a distributed engine connects to Temporal, and how it reports an invalid configuration."""

import asyncio
import ssl
import subprocess

import pytest

import gatewright as gw
from gatewright import distributed
from tests.servers import find_free_port


def get_connection_error(db, **options):
    with pytest.raises(gw.UsageError) as raised:
        distributed.Engine(db, **options)
    return raised.value


def create_tls_context(certificate_path):
    """Write a self-signed certificate for 127.0.0.1 to `certificate_path`, and return a server context for it."""
    key_path = certificate_path.with_name("key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run(
        [*command, *extensions, "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    context.set_alpn_protocols(["h2"])
    return context


async def copy_stream(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


def test_address_defaults_to_the_environment(postgres_db, temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    distributed.Engine(postgres_db).close()


def test_unknown_namespace_in_the_environment_is_reported(postgres_db, temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "no-such-namespace")
    error = get_connection_error(postgres_db, temporal=temporal.address)
    assert error.code == "temporal_unavailable"
    assert "no-such-namespace" in error.message
    assert "TEMPORAL_NAMESPACE" in error.hint


def test_connection_error_does_not_contain_the_api_key(postgres_db, temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret")  # A key enables TLS, which this server does not support.
    error = get_connection_error(postgres_db, temporal=temporal.address)
    assert error.code == "temporal_unavailable"
    assert "s3cret" not in str(error)


def test_tls_is_configured_by_the_environment(postgres_db, temporal, tmp_path, monkeypatch):
    certificate_path = tmp_path / "certificate.pem"
    tls_context = create_tls_context(certificate_path)

    async def forward_connection(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(
            copy_stream(client_reader, server_writer), copy_stream(server_reader, client_writer), return_exceptions=True
        )

    async def connect_through_proxy():
        async with await asyncio.start_server(forward_connection, "127.0.0.1", 0, ssl=tls_context) as proxy:
            address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            error = await asyncio.to_thread(get_connection_error, postgres_db, temporal=address)
            assert error.code == "temporal_unavailable"
            assert "TEMPORAL_TLS" in error.hint
            monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate_path))
            engine = await asyncio.to_thread(distributed.Engine, postgres_db, temporal=address)
            engine.close()
            proxy.abort_clients()  # Temporal's client keeps its connection until it is garbage collected.

    asyncio.run(connect_through_proxy())


def test_sqlite_store_is_refused(temporal, tmp_path):
    error = get_connection_error(tmp_path / "store.db", temporal=temporal.address)
    assert error.code == "postgresql_required"
    assert "store.db" in error.message
    assert "db" in error.hint


def test_address_without_a_port_is_refused(postgres_db):
    error = get_connection_error(postgres_db, temporal="127.0.0.1")
    assert error.code == "invalid_temporal_address"
    assert "HOST:PORT" in str(error)


def test_unreachable_server_is_reported_with_its_address(postgres_db):
    address = f"127.0.0.1:{find_free_port()}"
    error = get_connection_error(postgres_db, temporal=address)
    assert error.code == "temporal_unavailable"
    assert address in error.message
    assert error.hint
