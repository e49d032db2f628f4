"""A script that carries a query's rows from MySQL to Arrow files, with connectorx.

It is a process of its own because connectorx holds the GIL while it waits, has no timeout, and reports a
broken stream by a panic on standard error. A process can be killed, and its output kept from the user.
It reads its order, password included, from standard input, and prints each file's name and rows.
"""

import ctypes
import json
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def main() -> None:
    if sys.platform == "linux":
        # If the run is killed, this process would keep its query, and its lock on the source, alive.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # pyarrow works without numpy, and then loads in half the time.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    import connectorx
    import pyarrow as pa

    order = json.load(sys.stdin)
    types = {"int": pa.int64(), "uint": pa.uint64(), "float": pa.float64(), "text": pa.string_view()}
    batches = connectorx.read_sql(
        order["url"],
        order["queries"],
        protocol=order["protocol"],
        return_type="arrow_stream",
        batch_size=order["rows"],
        pre_execution_query=order["session"],
    )
    print("connected", flush=True)
    for batch in (batch for batch in batches if batch.num_rows):
        schema = pa.schema(zip(batch.schema.names, map(types.get, order["storage"]), strict=True))
        name = f"{os.urandom(8).hex()}.arrow"
        try:
            with pa.ipc.new_file(os.path.join(order["folder"], name), schema) as file:
                file.write_batch(batch if batch.schema == schema else batch.cast(schema))
        except OSError as error:
            print("unwritable", os.strerror(error.errno or 0), flush=True)
            return
        print("part", name, batch.num_rows, flush=True)
    print("done", flush=True)


if __name__ == "__main__":
    main()
    os._exit(0)
