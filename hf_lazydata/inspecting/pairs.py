"""A parallel corpus as something to inspect."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from hf_lazydata.inspecting.decoding import Decoder, Words, decoder_of
from hf_lazydata.inspecting.rows import Passage
from hf_lazydata.inspecting.summary import BucketUse, Summary, bins_of
from hf_lazydata.parallel.corpus import ParallelCorpus
from hf_lazydata.parallel.options import SIDES
from hf_lazydata.sources.places import PLACES, Places
from hf_lazydata.stores.histogram import histogram
from hf_lazydata.stores.origins import TOKENIZER


class Pairs:
    def __init__(self, corpus: ParallelCorpus, tokenizer: Any, count: int, pair_of: Callable[[int], int] = int) -> None:
        self._corpus, self._tokenizer, self.report = corpus, tokenizer, corpus.statistics
        self._count, self._pair_of = count, pair_of

    def __len__(self) -> int:
        return self._count

    def summary(self) -> Summary:
        corpus, report = self._corpus, self.report
        tokens, sizes = report.num_tokens_source + report.num_tokens_target, corpus.shard_bytes
        buckets = zip(report.buckets, report.num_sents_per_bucket, report.average_len_target_per_bucket, strict=True)
        source, target = corpus.files
        return Summary(
            sources={source: report.num_tokens_source, target: report.num_tokens_target}
            if source != target
            else {source: tokens},
            stored_bytes_per_token=sum(sizes) / tokens,
            unknown_rate=(report.num_unks_source + report.num_unks_target) / tokens,
            shard_bytes=sizes,
            lengths={side: bins_of(histogram(corpus.columns[side].lengths())) for side in SIDES},
            buckets=[
                BucketUse(*bucket, pairs, 1 - mean / bucket[1] if mean else 0.0) for bucket, pairs, mean in buckets
            ],
        )

    @cached_property
    def _decoders(self) -> list[Decoder]:
        if (stored := self._corpus.attached.get(TOKENIZER)) or self._tokenizer is not None:
            return [decoder_of(self._tokenizer, stored)] * 2
        return [Words(self._corpus.source_vocabs[0]), Words(self._corpus.target_vocabs[0])]

    @cached_property
    def _places(self) -> Places:
        return Places(self._corpus.attached[PLACES])

    def passages(self, row: int) -> list[Passage]:
        _, line = self._places.of(pair := self._pair_of(row))
        found = []
        for side, file, decoder in zip(SIDES, self._corpus.files, self._decoders, strict=True):
            ids = self._corpus.columns[side].get(pair).tolist()
            tokens, scored = decoder.pieces(ids), [side == "target"] * len(ids)
            found.append(
                Passage(
                    ids=ids, tokens=tokens, scored=scored, document=pair, file=file, first_line=line, last_line=line
                )
            )
        return found
