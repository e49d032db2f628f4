import secrets
from contextlib import closing

import pytest


@pytest.fixture
def account():
    """`account(server, password, clause)` creates an account without rights, and returns its name."""
    made = []

    def create(server, password, clause=""):
        name = f"test_{secrets.token_hex(6)}"
        with closing(server.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE USER {name} IDENTIFIED BY %s {clause}", (password,))
        made.append((server, name))
        return name

    yield create
    for server, name in made:
        server.execute(f"DROP USER IF EXISTS {name}")
