"""A case: sides that take turns, and the targets that their medians are held against."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from statistics import median

from benchmarks import answers
from benchmarks.process import Sample
from benchmarks.sides import OURS, Side

Samples = dict[str, list[Sample]]
# A side that has had this long is not run again, so that the whole benchmark stays near half an hour.
ENOUGH_SECONDS = 20


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool
    against: str | None = None


# None where the sides that it compares were skipped.
Target = Callable[[Samples], Verdict | None]


@dataclass(frozen=True)
class Case:
    rows: int
    sides: dict[str, Side]
    targets: list[Target] = field(default_factory=list)
    repeats: int | None = None  # in place of --repeats


@dataclass(frozen=True)
class Result:
    name: str
    rows: int
    samples: Samples
    verdicts: list[Verdict]


def seconds(samples: list[Sample]) -> float:
    return median(sample.seconds for sample in samples)


def megabytes(samples: list[Sample]) -> float:
    return max(sample.megabytes or 0 for sample in samples)


def time_case(name: str, case: Case, repeats: int, skip: Collection[str]) -> Result:
    sides = {label: side for label, side in case.sides.items() if label not in skip}
    samples: Samples = {label: [] for label in sides}
    comparable = [label for label, side in sides.items() if side.answer]
    for side in sides.values():
        side.prepare()
    for turn in range(case.repeats or repeats):
        given = {}
        # The server is still flushing one side's pages when the next starts, so the order changes.
        for label in reversed(sides) if turn % 2 else sides:
            if sum(sample.seconds for sample in samples[label]) > ENOUGH_SECONDS:
                continue
            sample = sides[label].run()
            samples[label].append(sample)
            print(f"{name}: {label} {sample.seconds:.2f} s", file=sys.stderr)
            if turn == 0 and label in comparable and len(comparable) > 1:
                given[label] = sides[label].answer(sample)
        answers.check(given)
    verdicts = [target(samples) for target in case.targets if OURS in samples]
    return Result(name, case.rows, samples, [verdict for verdict in verdicts if verdict])


def faster(times: float, *peers: str) -> Target:
    """Than the fastest of `peers`."""

    def judge(samples: Samples) -> Verdict | None:
        timed = {peer: seconds(samples[peer]) for peer in peers if peer in samples}
        if not timed:
            return None
        best = min(timed, key=timed.__getitem__)
        ratio = timed[best] / seconds(samples[OURS])
        return Verdict(f"{times:g}x as fast", f"{ratio:.2f}x as fast", ratio >= times, best)

    return judge


def adds_at_most(limit: float, other: str) -> Target:
    """Seconds, to the time of `other`."""

    def judge(samples: Samples) -> Verdict | None:
        if other not in samples:
            return None
        added = seconds(samples[OURS]) - seconds(samples[other])
        return Verdict(f"adds at most {limit:g} s", f"adds {added:.2f} s", added <= limit, other)

    return judge


def memory_under(limit: float) -> Target:
    def judge(samples: Samples) -> Verdict:
        peak = megabytes(samples[OURS])
        return Verdict(f"under {limit:.0f} MB", f"{peak:.0f} MB", peak < limit)

    return judge
