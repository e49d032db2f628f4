"""The results as Markdown."""

from collections.abc import Iterator
from statistics import median

from benchmarks.case import Result, megabytes, seconds
from benchmarks.features import FEATURES, SIZES
from benchmarks.process import Sample
from benchmarks.sides import OURS


def render(results: list[Result]) -> str:
    judged = [result for result in results if result.verdicts]
    others = [result for result in results if not result.verdicts]
    tables = [
        _table("case|rows|pipeline|against|measured|target|result", _targets(judged)),
        _table("case|rows|side|median|range|peak memory|stages (median seconds)", _timings(judged)),
        _table("|".join(["command", *SIZES]), _features(others)),
    ]
    return "\n\n".join(filter(None, tables))


def _features(results: list[Result]) -> Iterator[list[str]]:
    samples = {result.name: result.samples.get(OURS) for result in results}
    for feature in FEATURES:
        sizes = [samples.get(f"{feature}-{size}") for size in SIZES]
        if any(sizes):
            yield [feature, *(f"{_median(own)}, {_memory(own)}" if own else "" for own in sizes)]


def _targets(results: list[Result]) -> Iterator[list[str]]:
    for result in results:
        samples = result.samples
        for verdict in result.verdicts:
            yield [
                *_case(result),
                f"{_median(samples[OURS])}, {_memory(samples[OURS])}",
                f"{verdict.against}: {_median(samples[verdict.against])}" if verdict.against else "",
                verdict.measured,
                verdict.target,
                "met" if verdict.met else "**missed**",
            ]


def _timings(results: list[Result]) -> Iterator[list[str]]:
    for result in results:
        for side, samples in result.samples.items():
            times = [sample.seconds for sample in samples]
            spread = f"{min(times):.2f} to {max(times):.2f}"
            yield [*_case(result), side, _median(samples), spread, _memory(samples), _stages(samples)]


def _case(result: Result) -> list[str]:
    return [result.name, f"{result.rows:,}" if result.rows else ""]


def _median(samples: list[Sample]) -> str:
    return f"{seconds(samples):.2f} s"


def _memory(samples: list[Sample]) -> str:
    return "" if samples[0].megabytes is None else f"{megabytes(samples):.0f} MB"


def _stages(samples: list[Sample]) -> str:
    return ", ".join(
        f"{stage} {median(sample.stages.get(stage, 0) for sample in samples):.2f}"
        for stage in samples[0].stages
    )


def _table(heading: str, rows: Iterator[list[str]]) -> str:
    names, body = heading.split("|"), list(rows)
    lines = [names, ["---"] * len(names), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
