"""What MySQL and SQLite spell differently.

MySQL's forms mean the same in MariaDB and under every sql_mode: so they hold no double quote,
backslash, `||`, `%` operator, NOT or empty string.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from pipeline.db.mysql import literals as mysql
from pipeline.db.sqlite import literals as sqlite

Constant = str | int | float | Decimal

_LARGEST_STEP = 2**62


@dataclass(frozen=True)
class Dialect:
    """All but `name` and `fence` are templates."""

    name: str
    fence: str  # keeps the optimiser from merging a step into the next, and so computing it for each use
    exact: str  # a numeric column's value
    text: str
    as_is: str  # text that compares byte by byte
    folded: str  # the same without outer spaces, and with the case that `Dialect.fold` gives it
    same: str  # equality, in which NULL equals NULL
    least: str
    greatest: str
    remainder: str
    floor: str  # of a number above -864,000: the seconds of a day, or the days since 1970
    whole: str  # the number that a text begins with
    fractional: str
    spread: str  # readies words between single spaces for `word`
    word: str
    date: str  # of a year, a month and a day
    add_seconds: str
    days: str  # from 1970-01-01 to a moment
    period: Mapping[
        str, str
    ]  # the first day of the one that holds a moment; weeks begin {1} days after Monday

    @property
    def is_sqlite(self) -> bool:
        return self.name == "sqlite"

    def fold(self, text: str) -> str:
        """Servers differ on the case of other letters than ASCII's, so those are left as they are."""
        text = text.strip(" ")
        return text.encode().lower().decode() if self.is_sqlite or text.isascii() else text

    def number(self, value: float) -> str:
        return double(value)

    def clip(self, value: str, low: float, high: float) -> str:
        """NULL stays NULL."""
        return self.least.format(self.greatest.format(value, double(low)), double(high))

    def constant(self, value: Constant) -> str:
        """To the last bit, for comparing and for shifting."""
        if isinstance(value, str):
            if self.is_sqlite:
                return sqlite.literal(value)
            return mysql.literal(value) if value else "x''"
        if not isinstance(value, float):
            return format(Decimal(value), "f")
        if not self.is_sqlite or len(Decimal(value).as_tuple().digits) <= 15:
            return double(value)
        # SQLite's parser may round a decimal by an ulp, and scaling by a power of two rounds nothing.
        numerator, scale = value.as_integer_ratio()
        operator = "/" if scale > 1 else "*"
        if operator == "*":
            scale = numerator & -numerator
            numerator //= scale
        text = f"{numerator} * 1e0"
        while scale > 1:
            step = min(scale, _LARGEST_STEP)
            text, scale = f"{text} {operator} {step}", scale // step
        return f"({text})"


def double(value: float) -> str:
    """Without an exponent, MySQL would read a DECIMAL."""
    text = repr(float(value)).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


MYSQL = Dialect(
    name="mysql",
    fence="LIMIT 18446744073709551615",
    exact="{0} + 0",
    text="CONVERT({0} USING utf8mb4)",
    as_is="CAST({0} AS BINARY)",
    folded="CAST(TRIM(IF(OCTET_LENGTH({0}) = CHAR_LENGTH({0}), LOWER({0}), {0})) AS BINARY)",
    same="{0} <=> {1}",
    least="LEAST({0}, {1})",
    greatest="GREATEST({0}, {1})",
    remainder="MOD({0}, {1})",
    floor="FLOOR({0})",
    # A plain cast warns of what follows the number, and a warning stops a strict INSERT ... SELECT.
    whole="(REGEXP_SUBSTR(CONCAT('0', {0}), '^[0-9]{{1,9}}') + 0)",
    fractional="(REGEXP_SUBSTR(CONCAT('0', {0}), '^[0-9]+[.]?[0-9]*') + 0)",
    spread="CONCAT({0}, SPACE(9))",
    word="SUBSTRING_INDEX(SUBSTRING_INDEX({0}, ' ', {1}), ' ', -1)",
    date="MAKEDATE({0}, 1) + INTERVAL ({1} - 1) MONTH + INTERVAL ({2} - 1) DAY",
    add_seconds="TIMESTAMPADD(SECOND, {1}, {0})",
    days="(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 864e8)",
    period={
        "day": "DATE({0})",
        "week": "DATE({0}) - INTERVAL MOD(WEEKDAY({0}) + 7 - {1}, 7) DAY",
        "month": "DATE({0}) - INTERVAL (DAYOFMONTH({0}) - 1) DAY",
    },
)

SQLITE = Dialect(
    name="sqlite",
    fence="LIMIT -1 OFFSET 0",
    # Any column may hold text, or an infinity.
    exact="CASE WHEN typeof({0}) IN ('integer', 'real') AND abs({0} * 1e0) < 1e999 THEN {0} END",
    text="CAST({0} AS TEXT)",
    as_is="({0} || '')",
    folded="lower(trim({0}))",
    same="{0} IS {1}",
    least="min({0}, {1})",
    greatest="max({0}, {1})",
    remainder="({0}) % {1}",
    # Not every build has floor(), and a cast cuts towards zero.
    floor="(CAST({0} + 864000 AS INTEGER) - 864000)",
    whole="CAST({0} AS INTEGER)",
    fractional="CAST({0} AS REAL)",
    # SQLite cannot split text. With wide gaps, each word lies in a window of its own.
    spread="replace({0}, ' ', printf('%50s', ''))",
    word="trim(substr({0}, ({1} - 1) * 50 + 1, 50))",
    date="printf('%04d-%02d-%02d', {0}, {1}, {2})",
    add_seconds="datetime({0}, ({1}) || ' seconds')",
    days="((strftime('%s', {0}) + strftime('%f', {0}) - strftime('%S', {0})) / 86400.0)",
    period={
        "day": "date({0})",
        "week": "date({0}, '-6 days', 'weekday ' || (({1} + 1) % 7))",
        "month": "date({0}, 'start of month')",
    },
)
