"""Puts the SELECT together: read the columns, make the periods, number the levels, predict."""

from pipeline.dataset.columns import Column
from pipeline.db.database import quote
from pipeline.db.sqlite.address import SqliteAddress
from pipeline.export.published import Published
from pipeline.export.sql import dates, levels, periods
from pipeline.export.sql.dates import Moment
from pipeline.export.sql.dialect import MYSQL, SQLITE, double
from pipeline.export.sql.equation import Equation
from pipeline.export.sql.expressions import case, lookup
from pipeline.export.sql.levels import Coder
from pipeline.export.sql.periods import PeriodGrouping
from pipeline.export.sql.steps import Steps
from pipeline.export.sql.survey import Survey
from pipeline.extract.source import Source, filtered
from pipeline.formula.terms import Variable
from pipeline.options.job import WEEKDAYS


def statement(published: Published, source: Source, survey: Survey) -> str:
    run = published.run
    about = f"{run.model}, run {run.run_id}: {run.summary.formula}"
    comment = "".join(letter if letter.isprintable() else " " for letter in about[:300])
    return f"-- {comment}\n{_Builder(published, source, survey).select()};\n"


class _Builder:
    """The dictionaries lead from a column of the source to the SQL that holds it at the latest step."""

    def __init__(self, published: Published, source: Source, survey: Survey) -> None:
        self.published = published
        self.source = source
        self.survey = survey
        self.model = published.model
        self.job = published.run.job
        self.dialect = SQLITE if isinstance(source.database.address, SqliteAddress) else MYSQL
        self.steps = Steps(self.dialect, filtered(source.relation, source.where))
        self.carried: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self.moments: dict[str, Moment] = {}
        self.ended: str | None = None  # the number of the row's segment, if its series has ended

    def select(self) -> str:
        self._read()
        segment, grouping = self._segments()
        if self.job.every:
            self._make_periods(grouping)
        elif self.survey.time and self.survey.days:
            self._add_forecast(self.survey.time, grouping)
        equation = Equation(self.dialect, self.model, self._variables())
        outputs = {quote(self.published.carried[name]): sql for name, sql in self.carried.items()}
        return self.steps.select(outputs | {"predicted": self._unless_ended(equation.prediction(segment))})

    def _unless_ended(self, prediction: str) -> str:
        """A series that has ended keeps the forecast that the run gave it, whatever the formula says."""
        if not self.ended:
            return prediction
        values = {
            number: "NULL" if value is None else double(value) for number, value in self.survey.ended.items()
        }
        first = next(day for day in self.survey.days if day.is_forecast)
        is_ahead = f"{self.moments[self.job.time or ''].value} >= {self._date(first.iso)}"
        return case([(f"{self.ended} IS NOT NULL AND {is_ahead}", lookup(self.ended, values))], prediction)

    def _read(self) -> None:
        steps, dialect, columns = self.steps, self.dialect, self.source.columns
        variables = self.model.encoder.design.formula.variables
        dated = {v.column: self.model.columns[v.column] for v in variables if v.of_date}
        if time := self.survey.time:
            dated[self.job.time or ""] = time
        native = [name for name in dated if dates.is_native(dialect, columns[name])]
        self.carried = {
            name: steps.define(name, quote(columns[name].name)) for name in self.published.carried
        }
        plain = [v.column for v in variables if not v.of_date]
        for name in dict.fromkeys([*plain, *self.job.by, *(name for name in dated if name not in native)]):
            self.values[name] = steps.define(name, self._value(columns[name]))
        for name in native:
            self.moments[name] = Moment(steps.define(name, dates.native(quote(name))))
        if not (self.carried or self.values or self.moments):
            steps.define("row", "1")
        steps.close("source")
        for name in (name for name in dated if name not in native):
            self.moments[name] = dates.parse(steps, dated[name], self.values[name])

    def _value(self, column: Column) -> str:
        """As the fit read it, except that a long DECIMAL stays a number."""
        read = self.source.expressions[column.name]
        if not column.is_numeric:
            return read if self.dialect.is_sqlite else self.dialect.text.format(read)
        return self.dialect.exact.format(quote(column.name) if column.storage == "text" else read)

    def _segments(self) -> tuple[str | None, PeriodGrouping]:
        steps, by = self.steps, self.job.by
        if not self.model.segmented:
            return None, PeriodGrouping((), ())
        columns = levels.by_column(self.model.encoder.segments.levels)
        coders = [
            Coder(self.dialect, own, self.survey.spellings.get(name, ()))
            for name, own in zip(by, columns, strict=True)
        ]
        keys = [steps.define(name, c.key(self.values[name])) for name, c in zip(by, coders, strict=True)]
        steps.close("keys")
        codes = [
            steps.define(f"{name} level", c.code(k)) for name, c, k in zip(by, coders, keys, strict=True)
        ]
        steps.close("levels")
        # The pooled fit stands in for any other segment.
        solved = {number for number, is_solved in enumerate(self.model.segmented.solved) if is_solved}
        segment = steps.define("segment", levels.segment(self.model, columns, codes, solved))
        shared = [segment, *(held[name] for name in by for held in (self.carried, self.values))]
        if self.survey.ended:
            self.ended = steps.define("ended", levels.segment(self.model, columns, codes, self.survey.ended))
            shared.append(self.ended)
        # Values that the fit never saw have no number, and yet are segments apart.
        unseen = [
            steps.define("new level", f"CASE WHEN {code} IS NULL THEN {key} END")
            for code, key in zip(codes, keys, strict=True)
            if self.survey.time
        ]
        steps.close("segments")
        return segment, PeriodGrouping([*codes, *unseen], shared)

    def _make_periods(self, grouping: PeriodGrouping) -> None:
        name = self.job.time or ""
        start = self.dialect.period[self.job.every or ""]
        week_start = WEEKDAYS.index(self.job.week_start)
        period = self.steps.define("period", start.format(self.moments[name].value, week_start))
        self.steps.close("starts")
        averaged = [value for column, value in self.values.items() if column not in (*self.job.by, name)]
        forecast = [day for day in self.survey.days if day.is_forecast]
        periods.aggregate(
            self.steps,
            grouping,
            period,
            days=[self._date(day.iso) for day in self.survey.days],
            forecast_from=self._date(forecast[0].iso) if forecast else None,
            averaged=averaged,
        )
        self.carried[name] = period
        self.moments[name] = Moment(period)
        self.values[name] = self.dialect.text.format(period)

    def _add_forecast(self, time: Column, grouping: PeriodGrouping) -> None:
        name = self.job.time or ""
        moment = self.moments[name]
        days = []
        for day in self.survey.days:
            value = self.dialect.constant(int(day.spelled) if time.is_numeric else day.spelled)
            columns = {
                self.carried[name]: self._date(day.iso) if dates.is_native(self.dialect, time) else value,
                self.values.get(name): value,
                moment.value: self._date(day.iso),
                moment.fraction: "0",
            }
            days.append({column: sql for column, sql in columns.items() if column})
        periods.add_forecast(self.steps, grouping, moment.value, days)

    def _date(self, day: str) -> str:
        return self.dialect.period["day"].format(self.dialect.constant(day))

    def _variables(self) -> dict[Variable, str]:
        steps, design = self.steps, self.model.encoder.design
        coders = {
            factor: Coder(
                self.dialect, own, () if factor.of_date else self.survey.spellings.get(factor.column, ())
            )
            for factor, own in design.levels.items()
        }
        held = {
            v: steps.define(v.label, coders[v].key(self._input(v)) if v in coders else self._input(v))
            for v in design.formula.variables
        }
        steps.close("inputs")
        held |= {v: steps.define(f"{v.label} level", self._code(v, c, held[v])) for v, c in coders.items()}
        steps.close("levels")
        return held

    def _code(self, factor: Variable, coder: Coder, key: str) -> str:
        encoder = self.model.encoder
        if not (encoder.nearest and coder.levels.numbers):
            return coder.code(key)
        if factor.of_date:
            return coder.nearest_code(key, stand_in=min(coder.levels.numbers.values()))
        return coder.nearest_code(key, stand_in=encoder.reader.fills.get(factor.column))

    def _input(self, variable: Variable) -> str:
        encoder, function, argument = self.model.encoder, variable.definition, self._argument(variable)
        value = function.sql(argument, self.dialect)
        if encoder.nearest and not variable.defined_everywhere and not variable.of_date:
            fitted = encoder.design.ranges[variable.column]
            inside = self.dialect.clip(argument, fitted.low, fitted.high)
            return f"COALESCE({value}, {function.sql(inside, self.dialect)})"
        return value

    def _argument(self, variable: Variable) -> str:
        """What the variable's function is applied to."""
        name = variable.column
        if variable.categorical:
            return self.moments[name].value if variable.of_date else self.values[name]
        if variable.of_date:
            moment = self.moments[name]
            days = self.dialect.days.format(moment.value)
            return f"({days} + {moment.fraction} / 864e2)" if moment.fraction else days
        value, fills = f"{self.values[name]} * 1e0", self.model.encoder.reader.fills
        return f"COALESCE({value}, {double(fills[name])})" if name in fills else value
