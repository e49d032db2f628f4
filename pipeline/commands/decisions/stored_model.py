"""A stored run, and where it and its source are."""

from dataclasses import dataclass
from typing import Self

from pipeline.db.address import Address, parse
from pipeline.errors import InputError
from pipeline.options.config import Config
from pipeline.results.history import Run


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    run: Run
    results: Address
    source: Address

    @classmethod
    def at(cls, run: Run, config: Config, db: str | None, results_db: str | None) -> Self:
        """Whoever names only the results' database may never ask for the source's rows."""
        results = config.results_url(results_db, db)
        try:
            source = config.source_url(db)
        except InputError:
            source = results
        return cls(run=run, results=parse(results), source=parse(source))
