"""The sheets with a row for each fitted row that come before the algebra: Data, and X, which follows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from pipeline.export.workbook.lesson import Lesson, Regressor
from pipeline.export.workbook.sheet import Sheet
from pipeline.formula.terms import Variable

WIDTH = 16
# A spreadsheet's number for 1970-01-01.
SPREADSHEET_EPOCH = 25_569

# A column of the source, and how it is held: as a number, a level, a date, or a key that no formula reads.
Field = tuple[str, str]


def _field(variable: Variable) -> Field:
    if variable.of_date:
        return variable.column, "date"
    return variable.column, "level" if variable.categorical else "number"


@dataclass(frozen=True)
class DataSheets:
    """Row 0 has the headings. Formulas find a level's text in a cell of `levels`, and never hold it."""

    lesson: Lesson
    data: Sheet
    design: Sheet
    levels: Sheet | None

    def write(self) -> None:
        self._write_data()
        self._write_design()
        for sheet, width in ((self.data, len(self._places)), (self.design, len(self.lesson.regressors) + 1)):
            sheet.cells.freeze_panes(1, 0)
            sheet.cells.set_column(0, width - 1, WIDTH)

    def cell(self, row: int, column: str) -> str:
        return self.data.cell(row, self._places[column, "number"])

    def column(self, name: str) -> str:
        return self.data.range(1, self._places[name, "number"], self.lesson.batch.height)

    @cached_property
    def _places(self) -> dict[Field, int]:
        published = self.lesson.published
        reader = published.model.encoder.reader
        read = [*map(_field, (*reader.formula.variables, reader.formula.target))]
        read += [(reader.weights, "number")] if reader.weights else []
        keys = [(name, "key") for name in published.carried if name not in {column for column, _ in read}]
        return {field: place for place, field in enumerate(dict.fromkeys([*keys, *read]))}

    @cached_property
    def _factors(self) -> dict[Variable, int]:
        return {factor: place for place, factor in enumerate(self.lesson.codes)}

    def _write_data(self) -> None:
        self._write_levels()
        batch = self.lesson.batch
        height = batch.height
        for (name, role), place in self._places.items():
            self.data.put(0, place, name, "head")
            if role == "key":
                # As text, since a cell holds only 15 digits of a number.
                self.data.put_down(1, place, batch.raw(name).cast(pl.String), "fixed")
            elif role == "date":
                self.data.put_down(1, place, (batch.days(name) + SPREADSHEET_EPOCH).tolist(), "date")
            elif role == "number":
                self.data.put_down(1, place, batch.number(name).tolist(), "input")
        texts = self.data.range(1, 0, height, len(self._places)).partition("!")[2].replace("$", "")
        self.data.cells.ignore_errors({"number_stored_as_text": texts})

    def _write_levels(self) -> None:
        """The sheet Levels, and each category's column in Data."""
        lesson = self.lesson
        height = lesson.batch.height
        levels = lesson.published.model.encoder.design.levels
        for factor, place in self._factors.items():
            assert self.levels
            self.levels.put(0, place, factor.label, "head")
            self.levels.put_down(1, place, levels[factor].labels, "fixed")
            self.levels.cells.set_column(place, place, 2 * WIDTH)
            if not factor.of_date:
                column = self._places[_field(factor)]
                labels = levels[factor].labels
                self.data.put_down(1, column, (labels[code] for code in lesson.codes[factor]), "input")
                # Any other text would pass for the reference level.
                choices = {"validate": "list", "source": f"={self.levels.range(1, place, len(labels))}"}
                self.data.cells.data_validation(1, column, height, column, choices)

    def _write_design(self) -> None:
        lesson = self.lesson
        target = lesson.published.model.encoder.design.formula.target
        names = [regressor.name for regressor in lesson.regressors]
        self.design.put_across(0, 0, [*names, f"Y: {target.label}"])
        for row, (values, response) in enumerate(zip(lesson.x, lesson.inputs.response, strict=True), 1):
            for column, (regressor, value) in enumerate(zip(lesson.regressors, values, strict=True)):
                if text := "*".join(self._parts(regressor, row)):
                    self.design.formula(row, column, text, value)
                else:
                    self.design.put(row, column, 1)
            self.design.formula(row, len(names), self._variable(target, row), response, "result")

    def _parts(self, regressor: Regressor, row: int) -> Iterator[str]:
        for variable, power in regressor.term.numbers.items():
            cell = self._variable(variable, row)
            yield f"{cell}^{power}" if power > 1 else cell
        for factor, code in regressor.levels.items():
            assert self.levels
            level = self.levels.cell(code + 1, self._factors[factor], fixed=True)
            yield f"IF(EXACT({self._variable(factor, row)},{level}),1,0)"

    def _variable(self, variable: Variable, row: int) -> str:
        name, role = field = _field(variable)
        cell = self.data.cell(row, self._places[field])
        if role == "number" and name in self.lesson.published.model.encoder.reader.fills:
            cell = f"IF(ISNUMBER({cell}),{cell},AVERAGE({self.column(name)}))"
        if role == "date" and not variable.categorical:
            cell = f"({cell}-{SPREADSHEET_EPOCH})"
        return variable.definition.spreadsheet(cell)
