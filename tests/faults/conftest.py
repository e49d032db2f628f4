import pytest

import pipeline
from pipeline.extract import scan
from pipeline.results.rows import writer
from tests.sales import sales
from tests.servers.proxy import Proxy


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    """A small table is then written in several transactions, as a large one is."""
    monkeypatch.setattr(writer, "BATCH_ROWS", 100)


@pytest.fixture
def proxy(server):
    with Proxy(server) as relay:
        yield relay


@pytest.fixture(params=["cursor", "bulk"])
def read_path(request, monkeypatch):
    if request.param == "bulk":
        monkeypatch.setattr(scan, "SMALL_CELLS", 0)


@pytest.fixture
def published(mysql):
    """A database whose views show run 1, of 500 rows."""
    mysql.put("sales", sales(500), key="id")
    pipeline.run("sales", db=mysql.url)
    return mysql
