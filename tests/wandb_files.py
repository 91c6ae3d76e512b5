"""Reading offline W&B runs back."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, FILE_HEADER, CHUNK_HEADER = 32768, 7, 7


def records(path):
    """A .wandb file is a LevelDB log: records cut into chunks that never straddle a block."""
    content, at, pending = path.read_bytes(), FILE_HEADER, b""
    while at + CHUNK_HEADER <= len(content):
        if -at % BLOCK < CHUNK_HEADER and at % BLOCK:
            at += -at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending += content[at + CHUNK_HEADER : (at := at + CHUNK_HEADER + length)]
        if kind in (1, 4):  # a whole record, or its last chunk
            yield Record.FromString(pending)
            pending = b""


def records_in(run_dir):
    return [record for path in sorted(run_dir.glob("wandb/offline-*/*.wandb")) for record in records(path)]


def series(records, *keys):
    steps = [record.history.item for record in records if record.HasField("history")]
    logged = [{item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in step} for step in steps]
    return [tuple(values[key] for key in keys) for values in logged if keys[-1] in values]
