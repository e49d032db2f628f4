from pathlib import Path

import pytest

from pipeline.db.address import parse
from pipeline.errors import InputError


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("", "preferred"),
        ("unix_socket=/run/mysqld.sock", "disabled"),
        ("ssl-mode=REQUIRED", "required"),
        ("ssl_cert=a+b.pem", "required"),
        ("ssl_ca=a+b.pem", "verify_ca"),
        ("ssl_ca=a+b.pem&ssl_mode=required", "verify_ca"),
        ("ssl_ca=a+b.pem&ssl_verify_cert=false", "verify_ca"),
        ("ssl_ca=a+b.pem&ssl_check_hostname=true", "verify_identity"),
        ("ssl_disabled=true", "disabled"),
    ],
)
def test_the_tls_mode_follows_from_the_options(query, mode):
    Path("a+b.pem").touch()
    assert parse(f"mysql://u@h/d?{query}").ssl_mode == mode


@pytest.mark.parametrize("written", ["p@s/s#w?o:r d&", "p%40s%2Fs%23w%3Fo%3Ar%20d%26"])
def test_a_password_needs_no_escaping(written):
    address = parse(f"mysql://u:{written}@[::1]:3307/d")
    assert (address.password, address.host, address.port) == ("p@s/s#w?o:r d&", "::1", 3307)
    assert "p@s" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://u:hunter2@h/d", "not one for MySQL"),
        ("mysql://u:hunter2/d", "host and port"),
        ("mysql://u:hunter2@h", "names no database"),
        ("mysql://u:hunter2@h/d?sslca=x", 'Did you mean "ssl_ca"'),
        ("mysql://u:hunter2@h/d?ssl_mode=verify_ca", "needs ssl_ca"),
        ("mysql://u:hunter2@h/d?connect_timeout=0", "whole seconds"),
        ("mysql://u@h/d?password_file=hunter2", "no readable file"),
        ("mysql://u@h/d?password_file=latin1", "not UTF-8"),
    ],
)
def test_a_wrong_url_is_explained_and_not_repeated(url, words):
    Path("latin1").write_bytes(b"hunter2\xe9")
    with pytest.raises(InputError, match=words) as caught:
        parse(url)
    assert "hunter2" not in str(caught.value)
