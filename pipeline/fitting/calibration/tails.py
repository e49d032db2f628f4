"""How far one side of the interval must reach: over all rows, and in each group that clearly differs."""

import numpy as np

from pipeline.fitting.calibration.groups import Groups, is_significant
from pipeline.linalg.arrays import Floats, order_by

# The share of rows that each side may miss.
TAIL = 0.025
# A smaller group is not expected to have a single miss.
MIN_GROUP_ROWS = 40
ROUNDS = 4
# An error on the other side counts by this share, so that no margin shrinks to nothing.
OTHER_SIDE = 0.02
# What a margin is multiplied by where the errors are all zero.
LEAST_FACTOR = 1e-3
# A trait narrows a group's margin to no less than this share. Neighbouring bins are interpolated, so a deeper
# cut would make their rows miss, and other traits would make up for it by widening far too much.
NARROWEST = 0.02
# Stands for the infinite error of a zero under a log target.
INFINITE = 1e6
# Equal errors must all lie inside a margin that one of them set, whatever the rounding.
_TIE = 1e-9


def learn_tail(errors: Floats, groupings: list[Groups]) -> tuple[float, dict[str, Floats]]:
    """The log of the margin that `TAIL` of the errors exceed: a constant, and a table for each trait."""
    finite = np.isfinite(errors)
    unit = np.median(np.abs(errors[finite & (errors != 0)]))
    # Each error as a multiple of its row's margin so far. Above 1 it is a miss.
    reach = np.where(
        finite, np.maximum(errors, -OTHER_SIDE * errors) / unit, np.where(errors > 0, INFINITE, 0)
    )
    constant = float(np.log(unit))
    tables = {groups.trait: np.zeros(len(groups.rows)) for groups in groupings}
    # The conformal rank: a further error exceeds this one with a chance of at most `TAIL`.
    rank = len(errors) - max(int(TAIL * (len(errors) + 1)), 1)

    for number in range(ROUNDS):
        # The last round only widens, so that it undoes no group's coverage.
        least = 1.0 if number == ROUNDS - 1 else 0.0
        overall = max(np.partition(reach, rank)[rank] or LEAST_FACTOR, least)
        constant += float(np.log(overall))
        reach /= overall
        changed = False
        for groups in groupings:
            if (factors := _factors(reach, groups, len(groupings))) is not None:
                step = np.log(np.maximum(factors, least))
                step = np.maximum(step, np.log(NARROWEST) - tables[groups.trait])
                tables[groups.trait] += step
                reach /= np.exp(groups.at_rows(step))
                changed = True
        if not changed:
            break
    return constant + 2 * _TIE, tables


def _factors(reach: Floats, groups: Groups, tests: int) -> Floats | None:
    """What to multiply each group's margin by, or None where the groups' misses could be chance.

    A group with too many misses gets its own quantile. One with too few is narrowed with more caution: until
    it is a standard error short of its due.
    """
    large = np.flatnonzero(groups.rows >= MIN_GROUP_ROWS)
    rows = groups.rows[large]
    misses = groups.sums(reach > 1 + _TIE)[large]
    due = TAIL * rows.astype(np.float64)
    deviance = 2 * (_log_ratio(misses, due) + _log_ratio(rows - misses, rows - due)).sum()
    if not is_significant(deviance, len(large), tests):
        return None

    descending = np.argsort(-reach)
    in_groups = reach[descending[order_by(groups.codes[descending], len(groups.rows))]]
    starts = (np.cumsum(groups.rows) - groups.rows)[large]
    standard_error = np.sqrt(due * (1 - TAIL))
    wider = in_groups[starts + due.astype(np.int64)]
    narrower = in_groups[starts + (due - standard_error).astype(np.int64)]
    factors = np.ones(len(groups.rows))
    factors[large] = np.where(misses > due + standard_error, wider, np.minimum(narrower, 1))
    return np.where(factors > 0, factors, LEAST_FACTOR)


def _log_ratio(seen: Floats, expected: Floats) -> Floats:
    """seen log(seen / expected), which is 0 where nothing is seen."""
    return np.asarray(seen * np.log(np.maximum(seen, 1) / expected))
