"""What a command has to say."""

import os
import traceback
from dataclasses import dataclass
from typing import Any

from pipeline.errors import PipelineError, describe, without_passwords


@dataclass(frozen=True)
class Reply:
    """Standard output gets `data` under --json, and else `text`. `errors` go to standard error."""

    data: dict[str, Any]
    text: str
    status: int = 0
    errors: tuple[str, ...] = ()

    def as_json(self) -> bytes:
        """A frame in `data` becomes a list of its rows. It may have a million, so polars writes them."""
        import orjson

        return orjson.dumps(
            self.data,
            default=lambda frame: orjson.Fragment(frame.write_json()),
            option=orjson.OPT_APPEND_NEWLINE,
        )


def failure(error: BaseException, status: int | None = None) -> Reply:
    status = status or (error.exit_status if isinstance(error, PipelineError) else 1)
    message = describe(error)
    if os.environ.get("PIPELINE_DEBUG"):
        message += "\n" + without_passwords("".join(traceback.format_exception(error)))
    return Reply(
        data={"status": "failed", "error": message, "exit_status": status},
        text="",
        status=status,
        errors=(message,),
    )
