"""pipeline.toml, and the choice of database."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.errors import InputError, did_you_mean
from pipeline.options.job import read_options

FILE = "pipeline.toml"
EMBEDDED = "pipeline.db"
VARIABLE = "PIPELINE_DATABASE_URL"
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
        variable = os.environ.get(VARIABLE)
        url = _checked("--db", given) or _checked(VARIABLE, variable) or self.database or default
        if url:
            return url
        if Path(EMBEDDED).is_file():
            return f"sqlite:///{EMBEDDED}"
        raise InputError(
            f"no database is given. Pass --db URL, set {VARIABLE}, or put `database` in {FILE}; "
            f"else ./{EMBEDDED} is used, which `pipeline demo` creates."
        )

    def results_url(self, given: str | None, source: str | None, default: str | None = None) -> str:
        """The file's `results_database` belongs to the file's `database`, if it has one."""
        if url := _checked("--results-db", given):
            return url
        url = self.source_url(source, default)
        if self.results_database and _location(self.database or url) != _location(url):
            raise InputError(
                f"the results_database in {FILE} belongs to another database. Pass --results-db."
            )
        return self.results_database or url

    def job(self, name: str) -> dict[str, Any]:
        """A job's options. Its model is named after it."""
        if name not in self.jobs:
            hint = did_you_mean(name, self.jobs) or f" To run a table, write --table {name}."
            absent = f"{FILE} has no" if Path(FILE).exists() else f"there is no {FILE} here, and so no"
            raise InputError(f'{absent} job "{name}".{hint}')
        if not isinstance(self.jobs[name], dict):
            raise InputError(f"{FILE}: jobs.{name} takes a table of options, under [jobs.{name}].")
        options = read_options(_underscored(self.jobs[name]), lambda key: f"{FILE}: jobs.{name}.{key}")
        self.job_for(options.get("name", name), None)
        return {"name": name, **({} if "query" in options else {"table": name}), **options}

    def job_for(self, name: str | None, table: str | None) -> str | None:
        """The job of the model `name`; without one, the job that reads `table`."""
        matches = [job for job in self.jobs if self._stands_for(job, name, table)]
        if len(matches) > 1 and not name:
            matches = [job for job in matches if job == table] or matches
        if len(matches) > 1:
            advice = "Give each its own name." if name else "Name one."
            raise InputError(f"{FILE} has several jobs for {name or table}: {', '.join(matches)}. {advice}")
        return matches[0] if matches else None

    def _stands_for(self, job: str, name: str | None, table: str | None) -> bool:
        options = self.jobs[job] if isinstance(self.jobs[job], dict) else {}
        if name:
            return str(options.get("name", job)).lower() == name.lower()
        return "query" not in options and str(options.get("table", job)).lower() == (table or "").lower()


def _checked(label: str, url: object) -> str | None:
    """An empty value is a scheduler's unset variable. Falling back would run against another database."""
    if url is not None and (not isinstance(url, str) or not url):
        raise InputError(f"{label} is empty." if url == "" else f"{label} takes a URL as text.")
    return url


def _location(url: str) -> str:
    """Without the account and the options."""
    return url.partition("://")[2].rpartition("@")[2].partition("?")[0]


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
