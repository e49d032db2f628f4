import nbformat
from nbclient import NotebookClient

CELLS = [
    """
import numpy as np, pandas as pd, pipeline
random = np.random.default_rng(0)
frame = pd.DataFrame({"price": random.uniform(1, 3, 200), "brand": ["a", "b"] * 100})
frame["units"] = 100 * frame["price"] ** np.tile([-1, -2], 100) * random.lognormal(0, 0.01, 200)
result = pipeline.fit(frame, formula="log(units) ~ log(price) * brand")
result
""",
    "result.predict(frame.tail(2))",
    "result.explain(frame.tail(2))",
    'result.whatif({"price": "+10%"}, by="brand")',
    'result.compare(pipeline.fit(frame, formula="units ~ price", name="line"))',
    'result.plots()["effect of price"]',
]


def test_a_notebook_runs_and_displays_each_result(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    NotebookClient(notebook, timeout=120).execute()
    summary, predicted, parts, scenario, comparison, plot = (
        output.data for c in notebook.cells for output in c.outputs
    )
    assert "Elasticity by brand: b -2.00, a -1.00" in " ".join(summary["text/html"].split())
    assert "<th>199</th>" in predicted["text/html"]
    assert "<th>base</th>" in parts["text/html"]
    assert "-9.1%" in scenario["text/html"]
    assert "frame is better" in comparison["text/html"]
    assert "image/png" in plot
