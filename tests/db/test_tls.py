"""TLS and sockets, on PyMySQL's connections and on connectorx's."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from pipeline.dataset.columns import Column
from pipeline.db.address import parse
from pipeline.db.mysql import bulk
from pipeline.monitor import RunMonitor
from tests.databases import MysqlDatabase
from tests.faults.checks import assert_failed
from tests.sales import sales
from tests.servers import LocalServer
from tests.servers.certificates import Certificate
from tests.servers.server import chosen_version

pytestmark = pytest.mark.mysql

# A query is described on one kind of connection, and read on the other.
QUERY = ("--query", "SELECT * FROM sales", "--name", "sales", "--force")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server whose certificate is for localhost, and not for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    ca, stranger = Certificate(folder, "ca"), Certificate(folder, "stranger")
    own, client = Certificate(folder, "localhost", ca), Certificate(folder, "client", ca)
    with LocalServer(f"--ssl-ca={ca.cert}", f"--ssl-cert={own.cert}", f"--ssl-key={own.key}") as server:
        yield SimpleNamespace(server=server, ca=ca.cert, stranger=stranger.cert, client=client)


@pytest.fixture
def url(tls, account):
    """`url(options)` is for a new account that the server lets in only with TLS, unless `require` differs."""
    db = MysqlDatabase(tls.server)
    db.put("sales", sales(), key="id")

    def create(options, host="127.0.0.1", require="SSL"):
        user = account(tls.server, "secret", f"REQUIRE {require}")
        db.execute(f"GRANT ALL ON {db.name}.* TO {user}")
        options = options.format(**vars(tls))
        return f"mysql://{user}:secret@{host}:{tls.server.port}/{db.name}?{options}"

    return create


def read_in_bulk(url):
    """In a run, PyMySQL connects first, and so would hide what connectorx accepts. None is a refusal."""
    column = Column("id", "integer", "int", "BIGINT")
    return bulk.read(parse(url), True, "SELECT id AS c0 FROM sales", [column], Path(), RunMonitor())


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ("", "127.0.0.1"),
        ("ssl_mode=required", "127.0.0.1"),
        ("ssl_ca={ca}", "127.0.0.1"),
        ("ssl_ca={ca}&ssl_mode=verify_identity", "localhost"),
    ],
)
def test_every_connection_is_encrypted(url, cli, options, host):
    outcome = cli("run", "--db", url(options, host), *QUERY)
    assert outcome.status == 0, outcome.err


def test_the_server_of_these_tests_refuses_plain_text(url, cli):
    assert_failed(cli("run", "--db", url("ssl_mode=disabled"), *QUERY), 2, "refused the connection")


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ("ssl_ca={stranger}", "localhost"),
        ("ssl_ca={stranger}&ssl_mode=required", "localhost"),
        ("ssl_ca={ca}&ssl_mode=verify_identity", "127.0.0.1"),
        ("ssl_mode=verify_identity", "localhost"),
    ],
)
def test_a_wrong_certificate_is_refused_on_both_connections(url, cli, options, host):
    wrong = url(options, host)
    assert_failed(cli("run", "--db", wrong, *QUERY), 2, "certificate was refused")
    assert read_in_bulk(wrong) is None


def test_a_named_authority_is_the_only_one_trusted(url, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca))
    assert read_in_bulk(url("ssl_mode=verify_identity", "localhost"))[0].height == 60
    assert read_in_bulk(url("ssl_ca={stranger}", "localhost")) is None


def test_a_client_certificate_is_presented(url, cli):
    options = "ssl_ca={ca}&ssl_cert={client.cert}&ssl_key={client.key}"
    assert cli("run", "--db", url(options, require="X509"), *QUERY).status == 0
    assert_failed(cli("run", "--db", url("ssl_ca={ca}", require="X509"), *QUERY), 2, "refused")


def test_a_unix_socket_carries_every_connection(url, tls, cli):
    # With another port, a connection that went by TCP could not reach the server.
    by_socket = url("unix_socket={server.socket}", require="NONE").replace(f":{tls.server.port}/", ":1/")
    outcome = cli("run", "--db", by_socket, *QUERY)
    assert outcome.status == 0, outcome.err


def test_a_server_without_tls_is_used_only_if_that_is_allowed(local_server, cli):
    db = MysqlDatabase(local_server("--skip-ssl" if chosen_version() == "mariadb" else "--tls-version="))
    db.put("sales", sales(), key="id")
    assert cli("run", "--db", db.url, *QUERY).status == 0
    assert_failed(cli("run", "--db", f"{db.url}?ssl_mode=required", *QUERY), 2, "SSL")
    assert read_in_bulk(f"{db.url}?ssl_mode=required") is None
