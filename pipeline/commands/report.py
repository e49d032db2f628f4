"""`pipeline report`: the published run as one page. It needs only SELECT."""

from pipeline.commands.export import Exported, opened, source_of
from pipeline.dataset.spool import Spool
from pipeline.errors import PipelineError
from pipeline.export.published import Published
from pipeline.export.report.curve import Curve, has_curve
from pipeline.export.report.page import Page
from pipeline.monitor import log


def report(name: str, source_url: str | None, results_url: str) -> Exported:
    with opened(name, results_url) as (published, spool):
        curve = _curve(published, source_url or results_url, spool) if has_curve(published) else None
        return Exported(published.run, Page(published, curve, spool).html().encode())


def _curve(published: Published, source_url: str, spool: Spool) -> Curve | None:
    """The one chart that needs the source. A reader of the results may have no access to that."""
    try:
        with source_of(published, source_url, spool) as source:
            return Curve.read(published, source, spool)
    except PipelineError as error:
        log.warning("the report has no fitted curve, since the source cannot be read: %s", error)
        return None
