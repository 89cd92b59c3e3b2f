"""Common Crawl's WET files: WARC records, of which those of the type "conversion" hold a page's text."""

import io
from collections.abc import Iterator
from typing import Any

from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, cut_off
from hf_lazydata.sources.scan import Batch, Scan

COLUMNS = {"url": "WARC-Target-URI", "date": "WARC-Date", "id": "WARC-Record-ID"}
COLUMNS |= {"language": "WARC-Identified-Content-Language"}


def _records(scan: Scan) -> Iterator[tuple[int, list[Any]]]:
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    line, is_cut = 1, []

    def blocks() -> Iterator[bytes]:  # the library takes an EOFError for the end of the file
        try:
            yield from scan.blocks()
        except EOFError:
            is_cut.append(True)

    try:
        for record in ArchiveIterator(io.BufferedReader(streams.AsFile(blocks())), no_record_parse=True):
            if record.rec_type in ("response", "request", "resource"):
                cause = "this is a WARC file of raw responses, with their HTML and headers"
                raise scan.error(line, BadRecord(cause, "Pass the WET files of the crawl, or extract the text first"))
            scan.check_size(line, record.length or 0)
            data, headers = record.raw_stream.read(), record.rec_headers
            if record.length is None or len(data) < record.length:
                return scan.bad(line, cut_off())
            if record.rec_type == "conversion":
                fields = {name: headers.get_header(header) for name, header in COLUMNS.items()}
                try:
                    yield (
                        line,
                        scan.wanted.values_in(
                            {"text": data.decode(scan.options.encoding, "hf_lazydata.mark"), **fields}
                        ),
                    )
                except BadRecord as problem:
                    raise scan.error(line, problem) from None
            line += len(headers.headers) + data.count(b"\n") + 4  # with its version line and three line ends
    except ArchiveLoadFailed:
        if not is_cut:
            raise scan.error(line, BadRecord("no WARC record starts here", "Fetch the file again")) from None
    return scan.bad(line, cut_off()) if is_cut else None


def read(scan: Scan) -> Iterator[Batch]:
    return scan.batches(_records(scan))
