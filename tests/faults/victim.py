"""A script: `victim.py STEP DELAY ARGUMENTS...` is the command, killed DELAY seconds into its STEPth step.

A step is a statement or a commit. A moment drawn by the clock alone would mostly fall among the imports.
If it lives, the last line of standard error is the number of steps.
"""

import itertools
import os
import signal
import sys
import threading

from sqlalchemy import Engine, event

from pipeline.cli import main
from pipeline.results.rows import writer

if __name__ == "__main__":
    fatal, delay, steps = int(sys.argv[1]), float(sys.argv[2]), itertools.count(1)

    def step(*_):
        if next(steps) == fatal:
            killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            killer.start()
            if not delay:
                killer.join()

    event.listen(Engine, "before_cursor_execute", step)
    event.listen(Engine, "commit", step)
    writer.BATCH_ROWS = 100
    status = main(sys.argv[3:])
    print(next(steps) - 1, file=sys.stderr, flush=True)
    os._exit(status)
