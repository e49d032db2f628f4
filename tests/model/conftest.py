from tests.data.conftest import rows_of

__all__ = ["rows_of"]
