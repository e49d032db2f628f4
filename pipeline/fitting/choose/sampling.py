"""Turns the drawn rows into arrays, and the formula's terms into inputs whose form can be chosen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.dataset.rows import Batch
from pipeline.fitting.choose.drawing import MAX_SEGMENTS, SAMPLE_ROWS, Extremes, extremes, random_rows, take
from pipeline.fitting.choose.sample import Input, Sample, remoteness
from pipeline.fitting.learn_design import learn_encoder
from pipeline.formula.binding import Formula
from pipeline.formula.syntax import quoted
from pipeline.formula.terms import Variable
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.model.design import Design
from pipeline.model.encoder import EncodedBatch
from pipeline.prepare.plan import Plan
from pipeline.prepare.planning import FEWEST_ROWS_TO_CHOOSE
from pipeline.prepare.split import Split

DATE_PARTS = ("year", "month", "weekday", "hour")
MAX_DATES = 3
# A number that follows the time this closely will leave its fitted range, where only a line goes on.
TRENDING_CORRELATION = 0.9
# A value this remote is wild in any segment.
_WILD_WIDTHS = 100
# A column holds measurements if it has this many values, and they are over this share of its distinct rows.
_FEWEST_MEASUREMENTS = 50
_MEASURED_SHARE = 0.8


def draw_sample(plan: Plan, formula: Formula, split: Split) -> Sample | None:
    """None where there are too few rows to choose from."""
    random = random_rows(plan, split)
    if not len(random.places):
        return None
    rows = take(plan.rows, random.places)
    numbers = [name for name in formula.inputs if rows.columns[name].is_numeric]
    found = extremes(plan.rows, rows.first(), plan.target, numbers)
    further = found.places[~np.isin(found.places, random.places)]
    if len(further):
        rows = take(plan.rows, np.concatenate([random.places, further]))
    encoder, batch = learn_encoder(rows, plan.spec, plan.segments, None), rows.first()
    encoded = encoder.encode(batch)
    usable = encoded.inputs.usable
    # A table that is too small even with its unusable rows is here only because a search was asked for.
    if (
        plan.default_features
        and usable.sum() / min(random.share, 1) < FEWEST_ROWS_TO_CHOOSE <= plan.rows.height
    ):
        return None
    is_random = np.arange(batch.height) < len(random.places)
    drawn = _once_each(usable & is_random & split.train(batch), encoded)
    drawn = _evenly(drawn, encoded.segment, encoder.design.width)
    if not drawn.any():
        return None
    outlying = usable & ~drawn & np.isin(np.concatenate([random.places, further]), found.places)
    segment = _segments_of(encoded, drawn, outlying, found)
    kept = drawn | (outlying & np.isin(segment, segment[drawn]))
    data = encoded.sample(kept, by_segment=False)
    columns = data.matrix.toarray().T
    inputs, given = _inputs(plan, encoder.design, encoded, kept, columns, found)
    if plan.time:
        inputs = [_with_trend(each, batch.days(plan.time)[kept]) for each in inputs]
    return Sample(
        inputs=(*inputs, *_date_parts(plan, batch, kept, found)),
        target=encoded.inputs.response[kept],
        weight=data.weighted(np.ones(int(kept.sum()))),
        drawn=drawn[kept],
        share=random.share * drawn.sum() / (usable & is_random).sum(),
        lowest=found.lowest[plan.target],
        segment=segment[kept],
        fewest_rows=int(random.segment_rows[random.segment_rows > 1].min(initial=plan.rows.height)),
        level=data.level,
        given=columns[given],
    )


def _once_each(drawn: Mask, encoded: EncodedBatch) -> Mask:
    """Without copies of a row, as a join makes them: leaving one out would not hide it from the fit.

    Rows are taken for copies only where the target and some input are measurements, which seldom coincide.
    """
    rows, target = np.flatnonzero(drawn), encoded.inputs.actual
    targets, first = np.unique(target[rows], return_index=True)
    if not _FEWEST_MEASUREMENTS <= len(targets) <= _MEASURED_SHARE * len(rows):
        return drawn
    numbers = list(encoded.inputs.numbers.values())
    if not any(len(np.unique(values[rows[first]])) > _MEASURED_SHARE * len(targets) for values in numbers):
        return drawn
    values = np.column_stack([target, encoded.segment, *numbers])[rows]
    distinct = rows[np.unique(values, axis=0, return_index=True)[1]]
    is_measured = len(targets) > _MEASURED_SHARE * len(distinct)
    return np.isin(np.arange(len(drawn)), distinct) if is_measured else drawn


def _evenly(drawn: Mask, segment: Ints, width: int) -> Mask:
    """Without the segments too small for a fit of their own, and with no segment far larger than the rest."""
    codes, sizes = np.unique(segment[drawn], return_counts=True)
    most = max(2 * SAMPLE_ROWS // max(len(codes), 1), SAMPLE_ROWS // MAX_SEGMENTS)
    even = np.zeros_like(drawn)
    for code in codes[sizes > width + 1]:
        even[np.flatnonzero(drawn & (segment == code))[:most]] = True
    return even


def _segments_of(encoded: EncodedBatch, drawn: Mask, outlying: Mask, found: Extremes) -> Ints:
    """A wild input must be seen even if its segment was not sampled, so its row joins one that was."""
    segment = encoded.segment
    strays = outlying & ~np.isin(segment, segment[drawn])
    if not strays.any():
        return segment
    wild = np.zeros_like(strays)
    for variable, values in encoded.inputs.numbers.items():
        if not variable.function and variable.column in found.bulk:
            wild |= remoteness(values, found.bulk[variable.column]) > _WILD_WIDTHS
    return np.where(strays & wild, segment[drawn][0], segment)


def _inputs(
    plan: Plan, design: Design, encoded: EncodedBatch, rows: Mask, columns: Floats, found: Extremes
) -> tuple[list[Input], Mask]:
    """An input for each main effect that is one number or one category, and the design's other columns."""
    formula = design.formula
    uses = Counter(variable.column for term in formula.terms for variable, _ in term.powers)
    spans = {span.term: span for span in design.spans}
    # A period's average is no category, and another form could bring back an intercept that was left out.
    may_reshape = formula.has_intercept and not plan.every and not plan.horizon
    # Without a key, a row is known by its inputs, and that decides whether it is held out.
    may_drop = plan.default_features and bool(plan.key)
    inputs, given = [], np.ones(design.width, bool)
    for term in formula.terms:
        if sum(power for _, power in term.powers) != 1:
            continue
        ((variable, _),) = term.powers
        if variable.part:
            # A stretch of a given spline has no spelling of its own.
            continue
        span = spans.get(term)
        if variable.categorical and variable != design.absorbed:
            values = design.levels[variable].encode(encoded.inputs.categories[variable])[rows].astype(float)
        elif span and span.size == 1:
            values = columns[span.start] if variable.function else encoded.inputs.numbers[variable][rows]
        else:
            continue
        if span:
            given[span.columns] = False
        each = Input(
            column=variable.column,
            text=_spelled(variable, plan),
            values=values,
            categorical=variable.categorical,
            kept=not may_drop,
            rigid=not may_reshape or bool(variable.function) or uses[variable.column] > 1,
            label=plan.rows.columns[variable.column].is_label,
            lowest=found.lowest.get(variable.column, -np.inf),
            bulk=None if variable.function else found.bulk.get(variable.column),
        )
        inputs.append(each)
    if formula.has_intercept:
        given &= ~design.constant_columns
    return inputs, given


def _spelled(variable: Variable, plan: Plan) -> str:
    """Text is a category without C()."""
    is_text = variable.function == "C" and plan.rows.columns[variable.column].kind == "text"
    bare = is_text and not plan.rows.columns[variable.column].date_format
    return quoted(variable.column) if bare else variable.text


def _with_trend(each: Input, days: Floats) -> Input:
    if each.categorical or len(each.distinct) < 2 or days.min() == days.max():
        return each
    trending = abs(np.corrcoef(each.values, days)[0, 1]) > TRENDING_CORRELATION
    return replace(each, rigid=True) if trending else each


def _date_parts(plan: Plan, batch: Batch, rows: Mask, found: Extremes) -> Iterator[Input]:
    """Only of columns whose type admits nothing but dates, since later text might not read as one."""
    if not plan.default_features or plan.every:
        return
    unfit = {*found.incomplete, *plan.segments.by}
    dates = [column.name for column in batch.columns if column.kind == "date" and column.date_format]
    for name in [name for name in dates if name not in unfit][:MAX_DATES]:
        for part in DATE_PARTS:
            variable = Variable(name, part)
            values = variable.categories(batch).to_numpy()[rows].astype(float)
            if values.min() < values.max():
                yield Input(column=name, text=variable.text, values=values, categorical=True, optional=True)
