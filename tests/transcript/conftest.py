import pytest

from tests.transcript.databases import Database


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param in ("memory", "sqlite"):
        where = str(tmp_path / "threads.db")
    else:
        where = request.getfixturevalue("postgres_url")
    with Database(request.param, where) as opened:
        yield opened
