"""Where a database is. As text, an address names the place and never the password."""

from pipeline.db.mysql import address as mysql
from pipeline.db.sqlite import address as sqlite
from pipeline.errors import InputError

Address = mysql.MysqlAddress | sqlite.SqliteAddress


def parse(url: str) -> Address:
    scheme, separator, rest = url.strip().partition("://")
    if separator and scheme in ("sqlite", "sqlite+pysqlite"):
        return sqlite.parse(rest)
    if separator and scheme in ("mysql", "mysql+pymysql", "mariadb", "mariadb+pymysql"):
        return mysql.parse(rest)
    raise InputError(
        "the database URL is not one for MySQL (PyMySQL) or SQLite. "
        "Write mysql://USER:PASSWORD@HOST:3306/DATABASE or sqlite:///FILE.db."
    )
