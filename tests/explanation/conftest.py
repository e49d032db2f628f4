from tests.fitting.conftest import _as_on_a_cluster, _quiet, fit, partition_rows  # noqa: F401
