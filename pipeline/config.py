"""pipeline.toml, and the choice of database."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.errors import InputError, did_you_mean
from pipeline.spec import overlay, read_options

FILE = "pipeline.toml"
EMBEDDED = "pipeline.db"
_URLS = ("database", "results_database")


@dataclass(frozen=True)
class Config:
    database: str | None = field(default=None, repr=False)
    results_database: str | None = field(default=None, repr=False)
    jobs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls) -> Self:
        """The file in the working directory, if there is one."""
        if not Path(FILE).exists():
            return cls()
        try:
            document = tomllib.loads(Path(FILE).read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
            raise InputError(f"{FILE} cannot be read as UTF-8 TOML: {error}") from None
        document = _underscored(document)
        for key, value in document.items():
            if key not in (*_URLS, "jobs"):
                hint = did_you_mean(key, (*_URLS, "jobs")) or " A job's options go under [jobs.NAME]."
                raise InputError(f'{FILE} has an unknown key "{key}".{hint}')
            if not isinstance(value, dict if key == "jobs" else str):
                raise InputError(f"{FILE}: {key} takes {'[jobs.NAME] tables' if key == 'jobs' else 'a URL'}.")
        return cls(**document)

    def source_url(self, given: str | None, default: str | None = None) -> str:
        # An empty value is a scheduler's unset variable. Falling back would run against another database.
        if given == "":
            raise InputError("--db is empty.")
        url = given or os.environ.get("PIPELINE_DATABASE_URL") or self.database or default
        if url:
            return url
        if Path(EMBEDDED).is_file():
            return f"sqlite:///{EMBEDDED}"
        raise InputError(
            f"no database is given. Pass --db URL, set PIPELINE_DATABASE_URL, or put `database` in {FILE}; "
            f"else ./{EMBEDDED} is used, which `pipeline demo` creates."
        )

    def results_url(self, given: str | None, source: str | None, default: str | None = None) -> str:
        """The file's `results_database` belongs to the file's `database`, and to no other that it names."""
        if given == "":
            raise InputError("--results-db is empty.")
        if given:
            return given
        url = self.source_url(source, default)
        return self.results_database if self.results_database and self.database in (None, url) else url

    def job(self, name: str) -> dict[str, Any]:
        """A job's options. Its model is named after it."""
        if name not in self.jobs:
            hint = did_you_mean(name, self.jobs) or f" To run a table, write --table {name}."
            raise InputError(f'{FILE} has no job "{name}".{hint}')
        if not isinstance(self.jobs[name], dict):
            raise InputError(f"{FILE}: jobs.{name} takes a table of options, under [jobs.{name}].")
        options = read_options(_underscored(self.jobs[name]), lambda key: f"{FILE}: jobs.{name}.{key}")
        return {"name": name, **({} if "query" in options else {"table": name}), **options}

    def with_job(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, on top of the job that its name or its table stands for."""
        name, table = given.get("name"), given.get("table")
        matches = [job for job in self.jobs if self._stands_for(job, name, table)]
        if len(matches) > 1:
            matches = [job for job in matches if job == (name or table)] or matches
        if len(matches) > 1:
            raise InputError(f"{FILE} has several jobs for {name or table}: {', '.join(matches)}. Name one.")
        return overlay(self.job(matches[0]), given) if matches else dict(given)

    def _stands_for(self, job: str, name: str | None, table: str | None) -> bool:
        options = self.jobs[job] if isinstance(self.jobs[job], dict) else {}
        if name:
            return str(options.get("name", job)).lower() == name.lower()
        return (
            bool(table)
            and "query" not in options
            and str(options.get("table", job)).lower() == str(table).lower()
        )


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
