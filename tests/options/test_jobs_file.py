from pathlib import Path

import pytest

from tests.sales import estimates, sales


@pytest.fixture
def write(sqlite):
    sqlite.put("t", sales(), "id")
    return lambda text: Path("pipeline.toml").write_text(f'database = "{sqlite.url}"\n{text}', "utf-8-sig")


def test_a_failing_job_does_not_stop_the_others(write, cli):
    write(
        '[jobs.gated]\ntable = "t"\nrequire = "rmse < 0"\n[jobs.typo]\ntable = "t"\nfeature = ["size"]\n'
        '[jobs.t]\n[jobs.q]\nquery = "SELECT size, price FROM t"\nkeep-runs = 1'
    )
    outcome = cli("run", "--json")
    found = {job["job"]: job["status"] for job in outcome.json["jobs"]}
    assert found == {"gated": "rejected", "typo": "failed", "t": "published", "q": "published"}
    assert outcome.status == 2
    assert 'jobs.typo.feature is not an option. Did you mean "features"?' in outcome.err
    assert [cli("run", *jobs).status for jobs in (["t", "q"], ["gated", "t"])] == [0, 3]


def test_a_table_uses_its_job_with_flags_on_top(write, cli, sqlite):
    write('[jobs.nightly]\ntable = "t"\nfeatures = ["size"]\nridge = 2')
    found = cli("run", "--table", "t", "--ridge", "0", "--json").json
    assert (found["model"], found["definition"]) == (
        "nightly",
        {"table": "t", "key": ["id"], "formula": "price ~ size"},
    )
    assert list(estimates(sqlite, "nightly")) == ["Intercept", "size"]


def test_flags_change_a_jobs_meaning_only_if_it_is_named(write, cli):
    write('[jobs.t]\nrequire = "n > 50"')
    assert cli("run").status == 0
    for flags in (
        ["--table", "t", "--target", "size"],
        ["--table", "t", "--where", "id > 1"],
        ["--where", "id > 1"],
    ):
        assert cli("run", *flags).status == 2
    assert cli("run", "t", "--where", "id > 1").status == 0
    assert cli("run", "t", "--where", "id > 30", "--require", "r2 > 0").status == 3


def test_the_files_results_database_is_never_ignored(mysql, sqlite, cli):
    mysql.put("t", sales(), "id")
    Path("pipeline.toml").write_text(f'database = "{mysql.url}"\nresults_database = "{sqlite.url}"')
    respelled = f"{mysql.url}{'&' if '?' in mysql.url else '?'}connect_timeout=9"
    assert (cli("run", "--table", "t", "--db", respelled).status, mysql.tables()) == (0, {"t"})
    assert "Pass --results-db" in cli("run", "--table", "t", "--db", "sqlite:///other.db").err


def test_a_job_keeps_its_features_until_it_is_edited(write, cli, sqlite):
    write("[jobs.t]\nridge = 2")
    cli("run")
    sqlite.execute("ALTER TABLE t ADD COLUMN extra INT", "UPDATE t SET extra = id % 7")
    assert cli("run", "--json").json["jobs"][0]["status"] == "unchanged"
    cli("run", "t", "--ridge", "5")
    definition = cli("run", "--json").json["jobs"][0]["definition"]
    assert definition["ridge"] == 2
    assert "extra" not in definition["formula"]
    write('[jobs.t]\ntarget = "price"')
    definition = cli("run", "--json").json["jobs"][0]["definition"]
    assert "ridge" not in definition
    assert "extra" in definition["formula"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[jobs.t]\nholdout = 20", "jobs.t.holdout takes a fraction below 1"),
        ('[jobs.t]\nsearch = "yes"', "jobs.t.search takes true or false"),
        ('[jobs.t]\nrequire = ["rsme < 1"]', 'jobs.t.require knows no metric "rsme"'),
        ('[jobs.t]\n[jobs.u]\nname = "T"', "Give each its own name"),
        ("[job.t]", 'unknown key "job". Did you mean "jobs"?'),
        ("[jobs.t", "cannot be read as UTF-8 TOML"),
    ],
)
def test_a_mistake_names_its_key(write, cli, text, message):
    write(text)
    outcome = cli("run")
    assert outcome.status == 2, outcome.err
    assert message in outcome.err


def test_the_order_in_which_a_database_is_chosen(cli, monkeypatch):
    def chosen(*flags):
        return cli("db", "upgrade", *flags).out.split()[0].rpartition("/")[2]

    nothing = cli("runs")
    assert nothing.status == 2, nothing.err
    assert "PIPELINE_DATABASE_URL" in nothing.err
    assert not (Path("pipeline.db").exists())
    Path("pipeline.db").touch()
    assert chosen() == "pipeline.db"
    Path("pipeline.toml").write_text('database = "sqlite:///file.db"')
    assert chosen() == "file.db"
    monkeypatch.setenv("PIPELINE_DATABASE_URL", "sqlite:///variable.db")
    assert (chosen(), chosen("--db", "sqlite:///flag.db")) == ("variable.db", "flag.db")
