"""The slow, obvious way to the rows, with nothing from the package."""


def ids(tokenizer, text):
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def kept(tokenizer, texts):
    return [text for text in texts if text and text.strip() and ids(tokenizer, text)]


def wrapping(tokenizer):
    full, bare = tokenizer("a")["input_ids"], ids(tokenizer, "a")
    at = full.index(bare[0])
    return full[:at], full[at + len(bare) :]


def blocks(tokenizer, texts, block_size, special_tokens="document", drop_last=True):
    prefix, suffix = wrapping(tokenizer)
    stream = []
    for index, text in enumerate(kept(tokenizer, texts)):
        if special_tokens == "document":
            stream += prefix + ids(tokenizer, text) + [tokenizer.eos_token_id]
        else:
            if special_tokens == "block" and index:
                stream.append(tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id)
            stream += ids(tokenizer, text)
    if special_tokens != "block":
        prefix, suffix = [], []
    width = block_size - len(prefix + suffix)
    rows = [stream[start : start + width] for start in range(0, len(stream), width)]
    return [prefix + row + suffix for row in rows if len(row) == width or not drop_last]


def lines(tokenizer, texts, block_size):
    return [tokenizer(text, truncation=True, max_length=block_size)["input_ids"] for text in kept(tokenizer, texts)]


def rows(dataset):
    """What a dataset holds, to compare with the above."""
    return [row["input_ids"] for row in dataset]


def unpadded(row):
    """A packed row's padding is its last sequence, which is one id over and over, and has no label."""
    if "position_ids" not in row:
        return row
    *lengths, last = row["seq_lengths"]
    if not lengths or set(row["labels"][-last:]) != {-100} or len(set(row["input_ids"][-last:])) > 1:
        return row
    return {"input_ids": row["input_ids"][:-last], "labels": row["labels"][:-last], "seq_lengths": lengths}
