"""pyfixest, keeping no more than the estimates."""

from pyfixest import feols

from benchmarks.peers import bulk, within
from benchmarks.peers.task import Task, answer

task = Task.given()


def fit(rows) -> dict:
    formula = f"{task.target} ~ {' + '.join(task.numbers)}" + (f" | {task.factor}" if task.factor else "")
    model = feols(formula, rows.to_pandas(), vcov="iid", copy_data=False, store_data=False, lean=True)
    errors = model.se().to_dict()
    return {term: (b, errors[term]) for term, b in model.coef().to_dict().items()}


rows = bulk.read(task)
if task.by:
    # `split=` would filter the whole table once for each segment.
    fits = {str(segment): fit(part) for (segment,), part in rows.partition_by(task.by, as_dict=True).items()}
else:
    fits = {"": within.with_levels(task, rows, fit(rows)) if task.factor else fit(rows)}
bulk.store(task, fits)
answer(fits)
