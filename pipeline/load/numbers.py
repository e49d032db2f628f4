"""Numbers as people write them: decimal commas, grouped digits, currency signs, percent, brackets."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import polars as pl

from pipeline.errors import InputError
from pipeline.load.grid import Cells

MARKS = {"point": ".", "comma": ","}
EXACT_INTEGERS = 2**53

_LOOKALIKES = dict(
    zip("０１２３４５６７８９．，－＋％（）−–’\xa0\u202f\u2009", "0123456789.,-+%()--'   ", strict=True)
)
_CURRENCY = r"(?:US|R|A|C|HK|NT|S)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|KRW|VND|VNĐ|INR|TRY|CAD|AUD"
_SUFFIX = rf"{_CURRENCY}|%|đ|원|元|円|zł|kr|TL|kg|lbs?|km|cm|mm|ml|m²|kWh|°[CF]"
_BEFORE = rf"^([-+(]?) *({_CURRENCY}|%) *"
_AFTER = rf" *({_SUFFIX}) *([-)]?)$"
_NUMBERLIKE = rf"^[-+( ]*(?:{_CURRENCY}|%)?[-+( ]*[.,]?[0-9][-+0-9.,' eE()]*(?:{_SUFFIX})?[-) ]*$"
# What these currencies' users write, or for the dong and the won, the only reading that gives whole amounts.
_POINT_CURRENCIES = ("$", "£", "¥", "￥", "元", "円")
_WHOLE_CURRENCIES = ("₫", "đ", "VND", "VNĐ", "₩", "￦", "원", "KRW")


def _grammar(mark: str, group: str) -> str:
    grouped = "|".join(rf"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+" for gap in (group, " ", "'"))
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    return rf"^[-+]?(?:(?:[0-9]+|{grouped}{lakhs})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_GRAMMARS = {"point": _grammar(r"\.", ","), "comma": _grammar(",", r"\.")}


@dataclass(frozen=True)
class Spelling:
    """A column with each sign in front and each unit set aside, before its decimal mark is known."""

    cells: Cells
    digits: pl.Series
    units: pl.Series | None = None

    @cached_property
    def reads(self) -> dict[str, pl.Series]:
        """For each decimal mark, the cells that are numbers with it."""
        typed = self.cells.typed & self.digits.cast(pl.Float64, strict=False).is_not_null()
        return {mark: self.digits.str.contains(_GRAMMARS[mark]) | typed for mark in MARKS}

    @cached_property
    def readable(self) -> pl.Series:
        return (self.reads["point"] | self.reads["comma"]).fill_null(False)

    @cached_property
    def proven(self) -> list[str]:
        """The marks that some cell cannot be read without, the most needed first."""
        needs = {mark: self.cells.count(self.readable & ~self.reads[_other(mark)]) for mark in MARKS}
        return sorted((mark for mark in MARKS if needs[mark]), key=lambda mark: -needs[mark])

    def plain(self, mark: str) -> pl.Series:
        """Text that a machine reads."""
        text = self.digits
        if text.str.contains("[, ']" if mark == "point" else "[.,' ]").any():
            text = text.str.replace_many([MARKS[_other(mark)], " ", "'", MARKS[mark]], ["", "", "", "."])
        return self.digits.zip_with(self.cells.typed, text) if self.cells.typed.any() else text


def spell(cells: Cells) -> Spelling | None:
    """None where no cell is like a number."""
    text = cells.values
    if text.cast(pl.Float64, strict=False).count() == text.count():
        return Spelling(cells, text)
    if text.str.contains(f"[{''.join(_LOOKALIKES)}]").any():
        text = text.str.replace_many(_LOOKALIKES)
    if not text.str.contains(_NUMBERLIKE).any():
        return None
    units = None
    if text.str.contains(f"{_BEFORE}|{_AFTER}").any():
        rest = text.str.replace(_BEFORE, "${1}")
        units = text.str.extract(_BEFORE, 2).fill_null("") + rest.str.extract(_AFTER, 1).fill_null("")
        text = rest.str.replace(_AFTER, "${2}")
        # The accounting format writes zero as "$ -".
        text = text.set(((text == "-") & (units != "")).fill_null(False), "0")
    if text.str.contains("[-)]$").any():
        text = text.str.replace(r"^\( *(.*?) *\)$", "-${1}").str.replace(r"^(.*?) *-$", "-${1}")
    return Spelling(cells, text, units)


def decimal_mark(
    spelling: Spelling, given: str | None, elsewhere: Callable[[], set[str]], comma_separated: bool
) -> str:
    """The column's own cells decide; else the user; else the other columns, a currency or the separator."""
    cells, digits = spelling.cells, spelling.digits
    if len(spelling.proven) > 1:
        usual, odd = spelling.proven
        raise InputError(
            f"{cells.first(~spelling.reads[usual])} needs a decimal {odd}, but "
            f"{cells.first(~spelling.reads[odd])} needs a decimal {usual}. "
            f'Correct one, or pass --text "{cells.name}".'
        )
    if spelling.proven:
        return spelling.proven[0]
    open_cells = digits.str.contains("[.,]") & ~cells.typed
    if not open_cells.any():
        return "point"
    if given:
        return given
    unsure = digits.filter(open_cells)
    dotted = unsure.str.contains(".", literal=True).all()
    if spelling.units is not None and spelling.units.is_in(_WHOLE_CURRENCIES).any():
        return "comma" if dotted else "point"
    if len(elsewhere()) == 1:
        return next(iter(elsewhere()))
    if not dotted and spelling.units is not None and spelling.units.is_in(_POINT_CURRENCIES).any():
        return "point"
    # Commas separate fields where the decimal mark is a point. But 25.000, or 1.250 beside 950, is not
    # how a program prints a fraction.
    zeros = unsure.str.ends_with("00").all() or (
        len(unsure) < digits.count() and unsure.str.ends_with("0").any()
    )
    if comma_separated and dotted and not zeros:
        return "point"
    raise InputError(
        f"{cells.first(open_cells)} has either a decimal mark or a thousands separator. "
        "Pass --decimal point (1,234.5) or --decimal comma (1.234,5)."
    )


def is_code(spelling: Spelling) -> pl.Series:
    """The cells that would lose something as numbers: leading zeros, or the plus of a phone number."""
    return spelling.digits.str.contains(r"^0[0-9]|^\+[0-9 ]{10,}$")


def values(spelling: Spelling, mark: str) -> tuple[pl.Series | None, str]:
    """Integers or doubles, and how they were read. None for whole numbers too long for 64 bits."""
    cells, text = spelling.cells, spelling.plain(mark)
    unit = _unit(spelling)
    how = ["decimal comma"] if mark == "comma" else []
    if unit == "%" and spelling.units is not None:
        # Moving the point in the text rounds once; dividing by 100 would round twice.
        percent = spelling.units == "%"
        exponent = text.str.extract("[eE](.*)").cast(pl.Int64, strict=False).fill_null(0) - 2
        text = (text.str.replace("[eE].*", "") + "e" + exponent.cast(pl.String)).zip_with(percent, text)
        how.append("percent, as fractions")
    elif unit:
        how.append(f"in {unit}")
    if not text.str.contains(r"[eE]|\.0*[1-9]|^[-+]?\.").any():
        # Other programs write 12 as 12.0 once its column has a gap.
        if text.str.contains(".", literal=True).any():
            text = text.str.replace(r"\.0*$", "")
        integers = text.cast(pl.Int64, strict=False)
        return (integers if integers.count() == text.count() else None), ", ".join(how)
    doubles = text.cast(pl.Float64)
    for long in text.filter((doubles.abs() >= EXACT_INTEGERS) & ~text.str.contains("[eE]")).unique():
        if Decimal(long) not in (Decimal(float(long)), Decimal(repr(float(long)))):
            raise InputError(
                f"{cells.first(text == long)} has more digits than a column of fractions holds. "
                f'Pass --text "{cells.name}" to keep them.'
            )
    if not doubles.is_finite().all():
        raise InputError(f'{cells.first(~doubles.is_finite())} is too large. Pass --text "{cells.name}".')
    whole = ((doubles == doubles.floor()) & (doubles.abs() < EXACT_INTEGERS)).all()
    return (doubles.cast(pl.Int64) if whole else doubles), ", ".join(how)


def _unit(spelling: Spelling) -> str:
    if spelling.units is None:
        return ""
    cells, units = spelling.cells, spelling.units
    unit = units.filter(units != "")[0]
    bare = (units == "") & spelling.digits.str.contains("[1-9]") & ~cells.typed
    odd = ((units != unit) & (units != "")) | (bare & ("%" in unit))
    if odd.any():
        raise InputError(
            f"{cells.first(odd)} is not in {unit}, like {cells.first(units == unit)}. "
            f'Give the column one unit, or pass --text "{cells.name}".'
        )
    return str(unit)


def _other(mark: str) -> str:
    return "comma" if mark == "point" else "point"
