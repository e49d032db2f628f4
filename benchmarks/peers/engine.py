"""The SQLAlchemy engine of the peers that use pandas."""

from sqlalchemy import Engine, create_engine, make_url


def engine_at(url: str) -> Engine:
    return create_engine(make_url(url).set(drivername="mysql+pymysql"), connect_args={"ssl_disabled": True})
