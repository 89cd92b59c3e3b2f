"""The bytes and the text of a range of a file, decompressed and decoded as they are read."""

import bz2
import codecs
import lzma
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from isal import igzip, isal_zlib

from hf_lazydata.errors import InputError, shown
from hf_lazydata.hashing import read_range

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 4 << 20

# A byte that does not decode becomes a lone surrogate, which no valid text holds. That keeps the record around it
# whole, so that it can be located, or skipped alone.
BAD_BYTE = "\udcff"
codecs.register_error("hf_lazydata.mark", lambda error: (BAD_BYTE, getattr(error, "end", 0)))


def _open_zstd(file: IO[bytes]) -> Any:
    # Public corpora are packed with --long=31, which the default window limit refuses.
    return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})


DAMAGED: Any = (OSError, lzma.LZMAError, zstd.ZstdError, isal_zlib.error)
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": igzip.open,
    "zst": _open_zstd,
    "bz2": bz2.open,
    "xz": lzma.open,
}


def plain_blocks(path: str, start: int, stop: int, advance: Callable[[int], None]) -> Iterator[bytes]:
    for block in read_range(path, start, stop, BLOCK_BYTES):
        advance(len(block))
        yield block


def decompressed_blocks(path: str, compression: str, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Raises EOFError for a cut-off archive, after all that could be read."""
    with open(path, "rb") as file, DECOMPRESSORS[compression](file) as stream:
        position, more = 0, bool(file.peek(1))
        while more:
            parts, size = [], 0
            try:
                while size < BLOCK_BYTES and (more := bool(part := stream.read1(1 << 18))):
                    parts.append(part)
                    size += len(part)
            except EOFError:
                yield b"".join(parts)
                raise
            except DAMAGED as error:
                raise InputError(
                    f"{shown(path)} is damaged, or is not {compression} data ({shown(error)}). "
                    "Fetch it again, or correct its extension."
                ) from error
            advance(file.tell() - position)
            position = file.tell()
            yield b"".join(parts)


def decoded(blocks: Iterator[bytes], encoding: str) -> Iterator[str]:
    return codecs.iterdecode(blocks, encoding, "hf_lazydata.mark")


def without_bom(blocks: Iterator[bytes]) -> Iterator[bytes]:
    yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    yield from blocks


def with_lf(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """CRLF and CR read as LF."""
    after_cr = False
    for block in filter(None, blocks):
        data, after_cr = block.removeprefix(b"\n") if after_cr else block, block.endswith(b"\r")
        yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
