"""The workbook, and its sheets of algebra: Steps, Predictions and Summary."""

import io
import math

from xlsxwriter import Workbook

from pipeline.dataset.columns import listed
from pipeline.export.workbook.data import WIDTH, DataSheets
from pipeline.export.workbook.lesson import Lesson
from pipeline.export.workbook.sheet import Book, Sheet
from pipeline.linalg.arrays import Floats

_SMEARING = "Smearing factor"


def workbook(lesson: Lesson) -> bytes:
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as opened:
        _Writer(Book(opened), lesson).write()
    return buffer.getvalue()


class _Writer:
    def __init__(self, book: Book, lesson: Lesson) -> None:
        self.lesson = lesson
        self.model = lesson.published.model
        self.target = self.model.encoder.design.formula.target
        self.summary = Sheet(book, "Summary")
        data = Sheet(book, "Data")
        design = Sheet(book, "X")
        self.steps = Sheet(book, "Steps")
        self.predictions = Sheet(book, "Predictions")
        self.rows = DataSheets(
            lesson=lesson, data=data, design=design, levels=Sheet(book, "Levels") if lesson.codes else None
        )
        self.names = [regressor.name for regressor in lesson.regressors]
        self.height, self.width = lesson.x.shape
        self.y = design.range(1, self.width, self.height)
        weights = self.model.encoder.reader.weights
        self.weights = self.rows.column(weights) if weights else None
        self.label_width = min(max(WIDTH, *(len(name) + 2 for name in self.names)), 50)

    def write(self) -> None:
        self.rows.write()
        first, figures = self._write_steps()
        self._write_predictions(first, figures)
        self._write_summary(first, figures)

    def _write_steps(self) -> tuple[int, dict[str, str]]:
        """The row of the first coefficient, and the cell of each later figure."""
        lesson = self.lesson
        sheet = self.steps
        stride = self.width + 3  # from one step's title to the next
        x = self.rows.design.range(1, 0, self.height, self.width)
        times, w = (f"*{self.weights}", "W") if self.weights else ("", "")

        def block(step: int, title: str, heads: list[str], formula: str, values: Floats, style: str) -> str:
            top = (step - 1) * stride
            sheet.put(top, 0, f"{step}. {title}", "step")
            sheet.put_across(top + 1, 0, ["", *heads])
            sheet.put_down(top + 2, 0, self.names, "label")
            return sheet.matrix(top + 2, 1, formula, values, style)

        gram = block(1, f"X'{w}X", self.names, f"MMULT(TRANSPOSE({x}),{x}{times})", lesson.gram, "plain")
        inverse = block(2, f"The inverse of X'{w}X", self.names, f"MINVERSE({gram})", lesson.inverse, "plain")
        product = f"MMULT(TRANSPOSE({x}),{self.y}{times})"
        moments = block(3, f"X'{w}Y", [f"X'{w}Y"], product, lesson.moments, "plain")
        title = f"The coefficients: b = inverse(X'{w}X) X'{w}Y"
        block(4, title, ["b"], f"MMULT({inverse},{moments})", lesson.coefficients, "result")

        top = 4 * stride
        sheet.put(top, 0, "5. The error, from the sheet Predictions", "step")
        squares = self.predictions.range(1, 3, self.height)
        figures = {
            "MSE": (self._mean(squares), lesson.mse),
            "RMSE": (f"SQRT({sheet.cell(top + 1, 1)})", math.sqrt(lesson.mse)),
        }
        if self.target.is_log:
            smearing = self._mean(self.predictions.range(1, 6, self.height))
            if lesson.smearing_share != 1:
                smearing += f"*{lesson.smearing_share!r}"
            figures[_SMEARING] = (smearing, lesson.smearing)
        for row, (name, (formula, value)) in enumerate(figures.items(), top + 1):
            sheet.put(row, 0, name, "label")
            sheet.formula(row, 1, formula, value, "result")
        sheet.cells.set_column(0, 0, self.label_width)
        sheet.cells.set_column(1, self.width, WIDTH)
        cells = {name: sheet.cell(row, 1, fixed=True) for row, name in enumerate(figures, top + 1)}
        return 3 * stride + 2, cells

    def _mean(self, values: str) -> str:
        if self.weights:
            return f"SUMPRODUCT({values},{self.weights})/SUM({self.weights})"
        return f"AVERAGE({values})"

    def _write_predictions(self, first: int, figures: dict[str, str]) -> None:
        """Columns A to E, then Xb in F where a prediction differs from it, and a log target's ratio in G."""
        lesson = self.lesson
        sheet = self.predictions
        is_direct = not self.target.is_log and self.model.floor is None
        heads = ["Actual", "Predicted", "Error", "Squared error", "Predicted by the pipeline"]
        if not is_direct:
            heads.append("Xb")
        if self.target.is_log:
            heads.append("exp(Y - Xb)")
        sheet.put_across(0, 0, heads)
        x = self.rows.design.range(1, 0, self.height, self.width)
        b = self.steps.range(first, 1, self.width)
        sheet.matrix(1, 1 if is_direct else 5, f"MMULT({x},{b})", lesson.linear)
        for i, (actual, error) in enumerate(zip(lesson.inputs.actual, lesson.errors, strict=True)):
            row = i + 1
            line = i + 2  # as a spreadsheet numbers it
            sheet.formula(row, 0, self.rows.cell(row, self.target.column), actual)
            sheet.formula(row, 2, f"A{line}-B{line}", error)
            sheet.formula(row, 3, f"C{line}^2", error**2)
            if not is_direct:
                sheet.formula(row, 1, self._prediction(f"F{line}", figures), lesson.predicted[i])
            if self.target.is_log and lesson.is_wild[i]:
                sheet.put(row, 6, 1.0)
                sheet.put(row, 7, "A wild value, which would multiply every prediction.", "note")
            elif self.target.is_log:
                response = self.rows.design.cell(row, self.width)
                sheet.formula(row, 6, f"EXP({response}-F{line})", lesson.ratios[i])
        sheet.put_down(1, 4, lesson.stored_predictions.tolist(), "fixed")
        sheet.cells.freeze_panes(1, 0)
        sheet.cells.set_column(0, 6, WIDTH)

    def _prediction(self, linear: str, figures: dict[str, str]) -> str:
        """From the cell that holds Xb."""
        value = f"EXP({linear})*{figures[_SMEARING]}" if self.target.is_log else linear
        if self.target.offset:
            value += f"-{self.target.offset}"
        return value if self.model.floor is None else f"MAX({value},{self.model.floor!r})"

    def _write_summary(self, first: int, figures: dict[str, str]) -> None:
        lesson = self.lesson
        sheet = self.summary
        run = lesson.published.run
        sheet.put(0, 0, f"{run.model}: the regression, step by step", "title")
        about = f"Run {run.run_id} of {run.started_at:%Y-%m-%d}, fitted on {self.height:,} rows."
        sheet.put_down(1, 0, [run.summary.formula, about], "note")
        sheet.put_across(4, 0, ["", "This workbook", "The pipeline", "Difference"])
        pairs = zip(lesson.regressors, lesson.coefficients.tolist(), strict=True)
        lines = [
            *((r.name, self.steps.cell(row, 1), b, r.estimate) for row, (r, b) in enumerate(pairs, first)),
            ("MSE", figures["MSE"], lesson.mse, lesson.stored_mse),
            ("RMSE", figures["RMSE"], math.sqrt(lesson.mse), math.sqrt(lesson.stored_mse)),
        ]
        for row, (name, cell, ours, theirs) in enumerate(lines, 5):
            sheet.put(row, 0, name, "label")
            sheet.formula(row, 1, cell, ours, "result")
            sheet.put(row, 2, theirs, "fixed")
            sheet.formula(row, 3, f"B{row + 1}-C{row + 1}", ours - theirs, "difference")
        sheet.put_down(6 + len(lines), 0, self._notes(), "note")
        sheet.cells.set_column(0, 0, self.label_width)
        sheet.cells.set_column(1, 3, WIDTH + 4)
        sheet.cells.hide_gridlines(2)

    def _notes(self) -> list[str]:
        published = self.lesson.published
        dropped = [name for name in self.model.encoder.design.names if name not in self.names]
        unfit = published.run.summary.rows.read - self.height
        share = self.lesson.smearing_share
        notes = {
            "Data holds the rows. Edit a blue cell, and all but the pipeline's own figures follow.": True,
            "X turns them into the matrix X, with a column for each coefficient, and the vector Y.": True,
            "Steps solves the normal equations. Predictions has each row's error.": True,
            f"Left out, since other terms repeat them: {listed(dropped)}.": bool(dropped),
            f"Rows that took no part in the fit, and are not here: {unfit:,}.": bool(unfit),
            f"W has the weights, {published.run.job.weights}, on its diagonal.": bool(self.weights),
            "Y is a logarithm. A prediction is exp(Xb) times Duan's smearing factor.": self.model.is_log,
            "Since Y is the logarithm of 1 more than the target, 1 is then taken off.": bool(
                self.target.offset
            ),
            f"Rows without a logarithm scale that factor by {share:.6g}.": share != 1,
            f"No prediction goes below the floor, {self.model.floor}.": self.model.floor is not None,
            "The pipeline reached its figures by gradient descent.": published.run.job.solver == "gd",
        }
        return [note for note, holds in notes.items() if holds]
