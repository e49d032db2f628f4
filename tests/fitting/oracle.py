"""What a run should publish, according to formulaic and statsmodels on dense matrices."""

import re
from dataclasses import dataclass

import formulaic
import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

TOLERANCE = 1e-8


def seeded(rows=240, seed=0, skus=12):
    """Uneven noise, clusters, and columns that are made of others: `twin` of x and z, `size` of sku."""
    random = np.random.default_rng(seed)
    x, z = random.normal(3, 2, rows), random.lognormal(1, 0.5, rows)
    sku, group = random.permutation(np.arange(rows) % skus), random.integers(0, 3, rows)
    shop, town = random.integers(0, 3, rows), random.integers(0, 15, rows)
    signal = 40 + (2 + shop) * x - z + 3 * group + random.normal(0, 2, skus)[sku] + np.sin(town)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "x": x,
            "z": z,
            "twin": 2 * x - z + 1,
            "g": np.array(["a", "b", "c"])[group],
            "h": random.choice(["p", "q"], rows),
            "sku": sku,
            "size": np.sqrt(sku + 1.0),
            "shop": np.array(["east", "north", "west"])[shop],
            "town": town,
            "w": random.uniform(0.2, 5, rows),
            "y": signal + random.normal(0, 1, rows) * (1 + z / 4),
        }
    )


def held_out(keys, share):
    """SplitMix64 of each integer key, in Python's own integers."""

    def mixed(value):
        value = (value + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    return np.array([mixed(key) < share * 2**64 for key in keys.tolist()])


def close(found, expected, what="", tolerance=TOLERANCE):
    """Relative to each value, or to a thousandth of the largest, so that a zero may be a rounded one."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    floor = 1e-3 * tolerance * np.fmax.reduce(np.abs(expected), axis=None, initial=0)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=floor, err_msg=what)


def term_name(name):
    """One spelling for formulaic's names and ours, whatever the order of an interaction's parts."""
    name = re.sub(r"I\((\w+) \*\* (\d+)\)", r"\1^\2", name).replace("[T.", "[")
    return ":".join(sorted(re.sub(r"\bC\((\w+)\)", r"\1", name).split(":")))


def independent(design):
    """Without each column that those before it span."""
    basis, kept = np.zeros((len(design), 0)), []
    for name, column in design.items():
        rest = column.to_numpy()
        for _ in range(2):
            rest = rest - basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-9 * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(name)
    return design[kept]


def matrices(frame, formula):
    response, design = formulaic.model_matrix(formula, frame, context={"sqrt": np.sqrt})
    design = pd.DataFrame(design).astype(float).rename(columns=term_name)
    return response.iloc[:, 0], independent(design)


def figures(actual, predicted, low, high, baseline, weight=None, about_mean=True):
    """A row of metrics, by their definitions."""
    actual, predicted = np.asarray(actual), np.asarray(predicted)

    def mean(values):
        return np.average(values, weights=weight)

    mse = mean((actual - predicted) ** 2)
    return {
        "n": len(actual),
        "mse": mse,
        "rmse": mse**0.5,
        "mae": mean(abs(actual - predicted)),
        "r2": 1 - mse / mean((actual - mean(actual) * about_mean) ** 2),
        "wape": mean(abs(actual - predicted)) / mean(abs(actual)),
        "bias": mean(predicted - actual),
        "coverage": np.mean((np.asarray(low) <= actual) & (actual <= np.asarray(high))),
        "baseline_rmse": mean((actual - baseline) ** 2) ** 0.5,
        "baseline_wape": mean(abs(actual - baseline)) / mean(abs(actual)),
    }


def metrics(result, split, segment=""):
    return result.metrics.set_index(["segment", "split"]).loc[segment, split]


def diagnostics(result, segment=""):
    return result.diagnostics[result.diagnostics["segment"] == segment].set_index("name")


def coefficients(result, segment=""):
    return result.coefficients[result.coefficients["segment"] == segment].set_index("term")


def assert_metrics(found, expected):
    # The bias of a least-squares fit is zero but for rounding.
    assert abs(found["bias"] - expected["bias"]) <= TOLERANCE * expected["rmse"]
    for name in expected.keys() - {"bias"}:
        close(found[name], expected[name], name)


@dataclass
class Oracle:
    """One fit of `frame`'s rows, which are in the order that Durbin-Watson takes them."""

    frame: pd.DataFrame
    formula: str
    weights: str | None = None
    std_errors: str = "classic"

    def __post_init__(self):
        self.response, self.design = matrices(self.frame, self.formula)
        self.is_log = self.formula.startswith("log(")
        self.actual = np.exp(self.response) if self.is_log else self.response
        self.weight = self.frame[self.weights] if self.weights else pd.Series(1.0, self.frame.index)
        model = sm.WLS(self.response, self.design, self.weight)
        self.has_constant = bool(model.k_constant)
        self.classic = self.inferred = model.fit()
        if self.std_errors == "robust":
            self.inferred = model.fit(cov_type="HC1", use_t=True)
        elif self.std_errors != "classic":
            groups = pd.factorize(self.frame[self.std_errors.removeprefix("cluster:")])[0]
            self.inferred = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)

    def predict(self, design, weight):
        """The value, and the ends of its interval."""
        found = self.classic.get_prediction(np.asarray(design), weights=np.asarray(weight))
        values = np.array([found.predicted_mean, *found.conf_int(obs=True).T])
        if self.is_log:
            values = np.exp(values)
            values[0] *= np.average(np.exp(self.classic.resid), weights=self.weight)
        return values

    def check(self, result, segment="", absorbed=False):
        self.check_coefficients(coefficients(result, segment))
        self.check_diagnostics(diagnostics(result, segment), absorbed)
        if segment or not result.summary["by"]:
            self.check_predictions(result, segment)

    def check_coefficients(self, found):
        found, fit = found.dropna(subset="estimate").rename(index=term_name), self.inferred
        assert sorted(found.index) == sorted(self.design)
        found, (low, high) = found.loc[self.design.columns], fit.conf_int().T.to_numpy()
        expected = {"estimate": fit.params, "std_error": fit.bse, "t_value": fit.tvalues}
        expected |= {"p_value": fit.pvalues, "estimate_low": low, "estimate_high": high}
        for name, values in expected.items():
            close(found[name], values, name)
        for name in self.design.columns[:: 1 + self.design.shape[1] // 6]:
            close(found["vif"][name], self._vif(name), f"vif of {name}")

    def _vif(self, name):
        others = self.design.drop(columns=name)
        if name == "Intercept":
            return np.nan
        return 1 / (1 - sm.WLS(self.design[name], others, self.weight).fit().rsquared) if others.size else 1

    def check_diagnostics(self, found, absorbed):
        fit, residuals = self.classic, self.classic.wresid
        expected = {
            "adjusted_r2": (fit.rsquared_adj, np.nan),
            "residual_std_error": (fit.scale**0.5, np.nan),
            "condition_number": (np.nan if absorbed else np.linalg.cond(fit.model.wexog), np.nan),
            "durbin_watson": (durbin_watson(residuals), np.nan),
            "jarque_bera": jarque_bera(residuals)[:2],
            "breusch_pagan": (np.nan, np.nan),
            "f_test": self._f_test(absorbed),
        }
        if self.has_constant:
            with_ones = independent(pd.DataFrame({"ones": 1.0, **self.design}))
            expected["breusch_pagan"] = het_breuschpagan(residuals, with_ones)[:2]
        for name, (statistic, p) in expected.items():
            close(found["statistic"][name], statistic, name)
            # A far tail magnifies the error of its statistic.
            close(found["p_value"][name] + 1e-30, p + 1e-30, f"p of {name}")

    def _f_test(self, absorbed):
        fit = self.inferred
        if self.std_errors == "classic":
            return fit.fvalue, fit.f_pvalue
        constant = np.linalg.lstsq(self.design, np.ones(len(self.design)))[0] * self.has_constant
        others = np.linalg.svd(constant[None])[2][self.has_constant :]
        if absorbed or len(others) > getattr(fit, "df_resid_inference", np.inf):
            return np.nan, np.nan
        test = fit.f_test(others)
        return test.fvalue, test.pvalue

    def check_predictions(self, result, segment):
        expected = self.predict(self.design, self.weight)
        found = result.predictions().set_index("id").loc[self.frame["id"]]
        close(found[["predicted", "predicted_low", "predicted_high"]].T, expected, "predictions")
        mean = np.average(self.actual, weights=self.weight)
        assert_metrics(
            metrics(result, "train", segment),
            figures(self.actual, *expected, mean, self.weight, self.has_constant),
        )


def check_run(fit, frame, formula, spelled=None, absorbed=False, **options):
    """Every figure of the pooled fit and of each segment's. `spelled` is the formula for formulaic."""
    result = fit(frame, formula, **{"interval": "classic"} | options)
    groups = [("", frame), *(frame.groupby(options["by"]) if "by" in options else ())]
    for segment, rows in groups:
        oracle = Oracle(
            rows, spelled or formula, options.get("weights"), options.get("std_errors", "classic")
        )
        oracle.check(result, str(segment), absorbed)
    return result
