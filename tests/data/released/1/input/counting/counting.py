import datasets

import hf_lazydata as lazy


class Counting(lazy.ShardedBuilder):
    DIVIDE = "starts"

    def _info(self):
        ids = datasets.List(datasets.Value("int32"))
        return datasets.DatasetInfo(features=datasets.Features(text=datasets.Value("string"), input_ids=ids))

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", gen_kwargs={"starts": [0, 10]})]

    def _generate_examples(self, starts):
        for number in (start + step for start in starts for step in range(3)):
            yield number, {"text": f"number {number}", "input_ids": [number, number + 1]}
