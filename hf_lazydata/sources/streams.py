"""The bytes and the text of a range of a file, decompressed and decoded as they are read."""

import bz2
import codecs
import io
import lzma
import os
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

from isal import igzip_lib

from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.files import read_range
from hf_lazydata.io.progress import Advance
from hf_lazydata.io.remote import Virtual

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 4 << 20
MAX_UNPACKED_BYTES = 4_000_000_000

# A byte that does not decode becomes a lone surrogate, which no valid text holds. That keeps the record around it
# whole, so that it can be located, or skipped alone.
BAD_BYTE = "\udcff"
codecs.register_error("hf_lazydata.mark", lambda error: (BAD_BYTE, getattr(error, "end", 0)))


DAMAGED: Any = (OSError, lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError)
DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gz": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    # Public corpora are packed with --long=31, which the default window limit refuses.
    "zst": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


def _to_line_ends(path: str, start: int, stop: int) -> Iterator[bytes]:
    """A block ends with a line where one ends near it, which spares the readers joining that line's halves."""
    near = BLOCK_BYTES // 8
    with open(path, "rb", buffering=0) as file:
        while start < stop:
            size = min(BLOCK_BYTES, stop - start)
            if start + size < stop and (end := os.pread(file.fileno(), near, start + size - near).rfind(b"\n") + 1):
                size -= near - end
            if not (block := os.pread(file.fileno(), size, start)):
                return
            start += len(block)
            yield block


def plain_blocks(path: str, start: int, stop: int, advance: Advance) -> Iterator[bytes]:
    is_large = stop - start > BLOCK_BYTES and not isinstance(path, Virtual)
    for block in _to_line_ends(path, start, stop) if is_large else read_range(path, start, stop, BLOCK_BYTES):
        advance(len(block))
        yield block


def decompressed(path: str, compression: str, advance: Advance, stop: int = 2**63) -> Generator[bytes, None, None]:
    """The libraries' file objects would pass over a damaged later member, and drop the last text before a cut."""
    member = None
    for data in read_range(path, 0, stop, 1 << 17):
        advance(len(data))
        while data or (member and not member.needs_input):
            if member is None and not (data := data.lstrip(b"\0")):  # members may be padded
                break
            member = member or DECOMPRESSORS[compression]()
            try:
                yield member.decompress(data, 1 << 20)
            except DAMAGED as error:
                raise InputError(
                    f"{shown(path)} is damaged, or is not {compression} data ({shown(error)}). "
                    "Fetch it again, or correct its extension."
                ) from error
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise EOFError("it ends too early")


def decompressed_blocks(path: str, compression: str, advance: Advance) -> Iterator[bytes]:
    """Raises EOFError for a cut-off archive, after all that could be read."""
    parts, size = [], 0
    try:
        for part in decompressed(path, compression, advance):
            parts.append(part)
            if (size := size + len(part)) >= BLOCK_BYTES * 3 // 4:
                end = part.rfind(b"\n") + 1 or len(part)
                yield b"".join([*parts[:-1], part[:end]])
                parts, size = [part[end:]], len(part) - end
    except EOFError:
        yield b"".join(parts)
        raise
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


class AsFile(io.RawIOBase):
    """Blocks as a file object, for libraries that want one. Wrap it in a `BufferedReader`."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._data = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._data and (block := next(self._blocks, None)) is not None:
            self._data = memoryview(block)
        size = min(len(buffer), len(self._data))
        buffer[:size], self._data = self._data[:size], self._data[size:]
        return size
