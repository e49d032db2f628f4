"""Finds values so far from the rest of their column that a few rows decide the fit, and names those rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.formatting import count, number, short
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Mask
from pipeline.model.inputs import InputReader
from pipeline.prepare.plan import Plan

# The usual values leave out this share at each end. A wild one is this many times their range beyond them.
_TAIL = 0.02
_RANGES_BEYOND = 10
# Wild values matter if they make up this share of their column's variation.
_DECISIVE = 0.5
_LEAST_ROWS = 10
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Usual:
    """The range of a variable's usual values, on the scale that is fitted."""

    low: float
    high: float

    def is_wild(self, values: Floats) -> Mask:
        reach = _RANGES_BEYOND * (self.high - self.low)
        return (values < self.low - reach) | (values > self.high + reach)


@dataclass(frozen=True, kw_only=True)
class _Wild:
    """One variable in the fitted rows. Squares are Σw d², for d the distance from the usual middle."""

    rows: int
    squares: float
    all_squares: float
    farthest: float  # the largest d², and then that row's value and key
    value: float
    key: str

    def __add__(self, other: "_Wild") -> "_Wild":
        worst = max(self, other, key=lambda wild: wild.farthest)
        return _Wild(
            rows=self.rows + other.rows,
            squares=self.squares + other.squares,
            all_squares=self.all_squares + other.all_squares,
            farthest=worst.farthest,
            value=worst.value,
            key=worst.key,
        )


def wild_values(plan: Plan, reader: InputReader, pooled: Inference, sample: Batch) -> Iterator[Finding]:
    """`sample` has the target and the numeric inputs. A spline is flat at its ends, and takes no harm."""
    formula = reader.formula
    # Errors are measured on the target's own scale, so a logarithm does not tame it.
    target = Variable(formula.target.column)
    variables = [v for v in (target, *formula.variables) if not (v.categorical or v.of_date or v.part)]
    usual = {v: values for v in variables if (values := _usual(v.transform(v.argument(sample))))}
    # Most tables have none, which each column's two ends show without a pass over the rows.
    ends = {name: [seen.low, seen.high] for name, seen in pooled.solution.design.ranges.items()}
    ends[target.column] = plan.rows.map_reduce(partial(_ends, target), list.__add__)
    usual = {
        v: values
        for v, values in usual.items()
        if values.is_wild(v.transform(np.array(ends[v.column]))).any()
    }
    if not usual:
        return
    found = plan.rows.map_reduce(
        partial(_measure, reader, usual, plan.key), lambda a, b: {v: a[v] + b[v] for v in a}
    )
    decisive = [
        variable
        for variable, wild in found.items()
        if wild.squares * _inflation(pooled, variable) > _DECISIVE * wild.all_squares
    ]
    for variable in decisive[:_MOST_NAMED]:
        yield _finding(variable, found[variable], _usual(variable.argument(sample)))


def _usual(values: Floats) -> _Usual | None:
    """None where nearly all values are one, as in a rare flag."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < _LEAST_ROWS:
        return None
    tail = max(int(_TAIL * len(ordered)), 1)
    low, high = ordered[tail], ordered[-1 - tail]
    return _Usual(low, high) if low < high else None


def _ends(target: Variable, batch: Batch) -> list[float]:
    values = target.argument(batch)
    return [np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)]


def _measure(
    reader: InputReader, usual: Mapping[Variable, _Usual], key: tuple[str, ...], batch: Batch
) -> dict[Variable, _Wild]:
    inputs = reader.read(batch)
    fitted = inputs.usable
    numbers = {**inputs.numbers, Variable(reader.formula.target.column): inputs.actual}
    weight = 1.0 if inputs.weight is None else np.where(fitted, inputs.weight, 0.0)
    found = {}
    for variable, middle in usual.items():
        values = numbers[variable]
        squares = np.where(fitted, (values - (middle.low + middle.high) / 2) ** 2, 0.0)
        is_wild = middle.is_wild(values) & fitted
        row = int(squares.argmax())
        found[variable] = _Wild(
            rows=int(is_wild.sum()),
            squares=(weight * squares)[is_wild].sum(),
            all_squares=(weight * squares).sum(),
            farthest=squares[row],
            value=variable.argument(batch)[row],
            key=" and ".join(f"{name} = {short(batch.raw(name)[row])}" for name in key),
        )
    return found


def _inflation(pooled: Inference, variable: Variable) -> float:
    """The variable's VIF. Only the variation that other terms do not share, 1 / VIF of it, sets its slope."""
    spans = pooled.solution.design.spans
    own = [span.start for span in spans if span.term.powers == ((variable, 1),)]
    return float(np.fmax.reduce(pooled.vif[0, own], initial=1.0))


def _finding(variable: Variable, wild: _Wild, usual: _Usual | None) -> Finding:
    where = f"where {wild.key}" if wild.key else "in one row"
    rest = f"its usual {number(usual.low)} to {number(usual.high)}" if usual else "its other values"
    effect = "that row distorts" if wild.rows == 1 else f"{count(wild.rows, 'such row')} distort"
    return Finding(
        "warning",
        "wild_value",
        f"{variable.column} is {number(wild.value, 6)} {where}, far from {rest}, and {effect} the fit. "
        "Correct the value, or leave it out with --where.",
    )
