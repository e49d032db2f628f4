"""A published model as SQL, a workbook or a report."""
