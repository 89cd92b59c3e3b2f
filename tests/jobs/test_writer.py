import random

import pyarrow as pa
import pytest
import xxhash

from hf_lazydata.jobs.writer import ShardWriter


@pytest.mark.parametrize("cap", [1000, 1777, 5000, 10**6])
def test_shards_keep_the_cap_and_every_row(tmp_path, cap):
    rng = random.Random(cap)
    rows = [{"text": "x" * rng.choice([0, 3, 80, 3000]), "list": [1] * rng.randint(0, 9)} for _ in range(300)]
    table = pa.Table.from_pylist(rows)
    writer = ShardWriter(tmp_path, cap)
    for batch in table.to_batches(37):
        writer.write(batch)
    found = []
    for shard in writer.finish():
        data = (tmp_path / shard.name).read_bytes()
        part = pa.ipc.open_stream(data).read_all().to_pylist()
        assert (shard.rows, shard.bytes, shard.checksum) == (len(part), len(data), xxhash.xxh3_128_hexdigest(data))
        assert len(data) <= cap or len(part) == 1
        found += part
    assert found == rows
