from tests.load.conftest import saved

ORDERS = "order_id;sold;city;price\n1;31.01.2024;Zürich;12,5 €\n2;01.02.2024;Lyon;\n3;02.02.2024;Oslo;8 €\n"


def test_prints_the_types_that_it_chose(cli, mysql):
    outcome = cli("load", saved(ORDERS), "--table", "orders", "--db", mysql.url)
    assert outcome.status == 0
    assert outcome.out.splitlines() == [
        "Created orders with 3 rows, from utf-8 text separated by semicolons.",
        "",
        "  order_id  BIGINT",
        "  sold      DATE          %d.%m.%Y",
        "  city      VARCHAR(255)",
        "  price     DOUBLE        decimal comma, in €; 1 NULL",
        "",
        "Key: order_id.",
    ]


def test_flags_reach_the_reader(cli, sqlite):
    file = saved("a b c\njunk\n1.234 45322 tbd\n")
    flags = ["--separator", " ", "--skip-rows", "2", "--decimal", "comma", "--date", "b", "--na", "tbd"]
    account = cli("load", file, "--table", "t", "--db", sqlite.url, "--json", "--no-key", *flags).json
    assert (account["action"], account["rows"], account["key"]) == ("created", 1, ["row_id"])
    assert sqlite.rows("SELECT a, b, c FROM t") == [(1234, "2024-01-31", None)]


def test_a_bad_cell_is_one_line_and_status_2(cli, sqlite):
    outcome = cli("load", saved(ORDERS + "4;03.02.2024;Rome;ask\n"), "--table", "t", "--db", sqlite.url)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.splitlines()[-1].startswith('error: line 5, column "price": "ask" is not a number')
