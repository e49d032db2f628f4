"""Reads a column of dates in SQL, as `pipeline.dataset.dates` does in arrays.

SQLite has no function for it, and MySQL's depends on the sql_mode. So the text is taken apart by hand.
"""

import re
from dataclasses import dataclass

from pipeline.dataset.columns import Column
from pipeline.errors import InputError
from pipeline.export.sql.dialect import MYSQL, Dialect
from pipeline.export.sql.expressions import case
from pipeline.export.sql.steps import Steps

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SYNONYMS = {
    "%F": "%Y-%m-%d",
    "%D": "%m/%d/%y",
    "%T": "%H:%M",
    "%R": "%H:%M",
    "%e": "%d",
    "%h": "%b",
    "%-": "%",
}
# Of the fields that may touch the next one.
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "b": 3, "H": 2, "M": 2, "S": 2}
_WORD = re.compile(f"(?:%[{''.join(_WIDTHS)}])*%[{''.join(_WIDTHS)}BaA]")
_CLOCK = re.compile("[ T]%[HI]:%M[^YyBbmd]*$")


@dataclass(frozen=True)
class Moment:
    """SQL for a date and time, and for a `fraction` of a second beyond it."""

    value: str
    fraction: str | None = None


def is_native(dialect: Dialect, column: Column) -> bool:
    return column.kind == "date" and not dialect.is_sqlite


def native(column: str) -> str:
    """MySQL's date types can hold 0000-00-00, 2016-00-00 and 2016-02-30."""
    parts = (f"{part}({column})" for part in ("YEAR", "MONTH", "DAYOFMONTH"))
    return f"CASE WHEN {_exists(MYSQL, *parts)} THEN {column} END"


def parse(steps: Steps, column: Column, value: str) -> Moment:
    """Add the steps that read `value`, which holds the column."""
    dialect, name = steps.dialect, column.name
    marks, words = _take_apart(column)
    spaced = text = f"TRIM({dialect.text.format(value) if column.is_numeric else value})"
    for mark in marks:
        spaced = f"REPLACE({spaced}, {dialect.constant(mark)}, ' ')"
    spaced = f"REPLACE(REPLACE({spaced}, '  ', ' '), '  ', ' ')"
    spread = steps.define(f"{name} words", dialect.spread.format(f"TRIM({spaced})"))
    # From two characters before the first colon, so that the clock's fields have fixed places.
    clock = f"CASE WHEN INSTR({text}, ':') > 2 THEN UPPER(SUBSTR({text}, INSTR({text}, ':') - 2)) END"
    clock = steps.define(f"{name} clock", clock)
    steps.close("words", fenced=True)

    fields: dict[str, str] = {}
    for place, letters in enumerate(words, 1):
        word, start = dialect.word.format(spread, place), 1
        for letter in letters:
            width = _WIDTHS.get(letter, 3)
            piece = f"SUBSTR({word}, {start}, {width})" if len(letters) > 1 or letter in "bB" else word
            fields[letter.replace("B", "b")], start = piece, start + width
    year, month, day, seconds = (
        steps.define(f"{name} {part}", sql) for part, sql in _numbers(dialect, fields, clock).items()
    )
    steps.close("fields", fenced=True)

    whole = dialect.floor.format(seconds)
    moment = dialect.add_seconds.format(dialect.date.format(year, month, day), whole)
    found = Moment(
        steps.define(name, case([(_exists(dialect, year, month, day), moment)])),
        steps.define(f"{name} fraction", f"{seconds} - {whole}"),
    )
    steps.close("dates", fenced=True)
    return found


def _take_apart(column: Column) -> tuple[list[str], list[str]]:
    """The marks between the words of the column's format, and the letters of each word's fields."""
    pattern = column.date_format or ""
    for short, long in _SYNONYMS.items():
        pattern = pattern.replace(short, long)
    pattern = _CLOCK.sub("", pattern)
    marks = sorted(set(_WORD.sub("", pattern)) - {" "})
    if any(mark in "%:" or (mark.isascii() and mark.isalnum()) for mark in marks):
        raise InputError(
            f"SQL cannot read {column.name}, whose dates are written {column.date_format}. "
            "Convert it to a date in a --query, and run the model again."
        )
    return marks, [word.replace("%", "") for word in _WORD.findall(pattern)]


def _numbers(dialect: Dialect, fields: dict[str, str], clock: str) -> dict[str, str]:
    number = {letter: dialect.whole.format(text) for letter, text in fields.items()}
    if "y" in number:
        number["Y"] = "1970 + " + dialect.remainder.format(f"{number['y']} + 30", 100)
    if "b" in number:
        names = ((f"'{month}'", str(i)) for i, month in enumerate(_MONTHS, 1))
        number["m"] = case(names, subject=f"LOWER({fields['b']})")
    units = {"H": 3600, "M": 60, "S": 1}
    seconds = [f"{number[letter]} * {unit}" for letter, unit in units.items() if letter in number]
    return {
        "year": number["Y"],
        "month": number.get("m", "1"),
        "day": number.get("d", "1"),
        "seconds": " + ".join(seconds) or case([(f"{clock} IS NULL", "0")], _seconds(dialect, clock)),
    }


def _seconds(dialect: Dialect, clock: str) -> str:
    """Since midnight in UTC, of a clock such as ` 9:30 PM` or `21:30:15.25+07:00`."""
    whole = dialect.whole.format
    hour = whole(f"TRIM(REPLACE(SUBSTR({clock}, 1, 2), 'T', ' '))")
    of_half = dialect.remainder.format(hour, 12)
    halves = [(f"{clock} LIKE '%AM'", of_half), (f"{clock} LIKE '%PM'", f"{of_half} + 12")]
    second = [(f"SUBSTR({clock}, 6, 1) = ':'", dialect.fractional.format(f"SUBSTR({clock}, 7)"))]
    offsets = []
    for sign in "+-":
        at = f"INSTR({clock}, '{sign}')"
        hours = whole(f"SUBSTR({clock}, {at} + 1, 2)")
        minutes = whole(f"TRIM(REPLACE(SUBSTR({clock}, {at} + 3), ':', ' '))")
        offsets.append((f"{at} > 0", f"{sign}({hours} * 3600 + {minutes} * 60)"))
    return (
        f"{case(halves, hour)} * 3600\n+ {whole(f'SUBSTR({clock}, 4, 2)')} * 60\n"
        f"+ {case(second, '0')}\n- {case(offsets, '0')}"
    )


def _exists(dialect: Dialect, year: str, month: str, day: str) -> str:
    leap = "({} = 0) - ({} = 0) + ({} = 0)".format(
        *(dialect.remainder.format(year, n) for n in (4, 100, 400))
    )
    days = f"CASE WHEN {month} = 2 THEN 28 + {leap} WHEN {month} IN (4, 6, 9, 11) THEN 30 ELSE 31 END"
    return f"{year} BETWEEN 1000 AND 9999 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {days}"
