"""A snapshot of the user's tokenizer: what it does, and a key that changes whenever that does."""

import inspect
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from hf_lazydata.base.chunks import Frame, Specials
from hf_lazydata.base.keys import Hash, key_of, value_key
from hf_lazydata.base.releases import auto_tokenizer, encodes_in_python, wraps_mistral_common
from hf_lazydata.engines.config import Component, Config
from hf_lazydata.errors import NotFoundError, OptionError, TokenizerError, shown, without_credentials
from hf_lazydata.io.kept import kept
from hf_lazydata.options import Options

# State of a Python tokenizer that says where it came from or how it was last used, not what it does.
INCIDENTAL = {"cache", "deprecation_warnings", "init_inputs", "init_kwargs", "name_or_path"}
INCIDENTAL |= {"_in_target_context_manager", "chat_template", "model_max_length", "padding_side"}


if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerBase

TokenizerLike: TypeAlias = "str | os.PathLike[str] | PreTrainedTokenizerBase | Tokenizer"


@dataclass(frozen=True, kw_only=True)
class TokenizerOptions(Options):
    """
    Attributes:
        tokenizer: A Hub name, a folder or a tokenizer object.
        token: The Hub token, for a private tokenizer and for hf:// input.
        trust_remote_code: Allow a tokenizer that brings its own Python code.
    """

    tokenizer: TokenizerLike = field(kw_only=False)
    token: str | bool | None = field(default=None, repr=False)
    trust_remote_code: bool = False

    def load(self) -> Any:
        return load_tokenizer(self.tokenizer, self.token, self.trust_remote_code)


def restore_scores(backend: Any, config: str) -> None:
    """tokenizers reads a Unigram's scores from JSON, and so from a pickle, a last bit off. That decides ties."""
    from tokenizers.models import Unigram

    if isinstance(backend.model, Unigram):
        model = msgspec.json.decode(config)["model"]
        backend.model = Unigram(list(map(tuple, model["vocab"])), model["unk_id"], model["byte_fallback"])


def _unpickled(fields: dict[str, Any], config: str | None) -> "Snapshot":
    if config:
        restore_scores(fields["python"].backend_tokenizer, config)
    return Snapshot(**fields)


@dataclass(frozen=True)
class Snapshot:
    """Exactly one of `config` and `python` is set."""

    name: str
    key: str
    specials: Specials
    config: str | None  # tokenizer.json as loaded, with truncation and padding off
    splits_special_tokens: bool
    python: Any  # the tokenizer itself, when its Python code takes part in encoding
    argument: str = "text"  # or "text_target": how it is called
    # The user's own backend. It may be changed later, so whatever outlives a call keeps `detached()`.
    loaded: Any = field(default=None, compare=False)

    def detached(self) -> "Snapshot":
        return replace(self, loaded=None)

    def __reduce__(self) -> tuple[Any, ...]:
        backend = getattr(self.python, "backend_tokenizer", None)
        return _unpickled, (vars(self.detached()), backend and backend.to_str())


def load_tokenizer(tokenizer: Any, token: str | bool | None = None, trust_remote_code: bool = False) -> Any:
    import tokenizers
    import transformers

    if wraps_mistral_common(tokenizer):
        raise TokenizerError(
            f"{type(tokenizer).__name__} runs on mistral-common, which shows no vocabulary to check or to store. Pass "
            "the tokenizer's name or folder instead, or an object from PreTrainedTokenizerFast.from_pretrained."
        )
    if isinstance(tokenizer, transformers.PreTrainedTokenizerBase | Snapshot):
        return tokenizer
    if isinstance(tokenizer, tokenizers.Tokenizer):
        return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    if not isinstance(tokenizer, str | os.PathLike):
        given = "none was given" if tokenizer is None else f"not a {type(tokenizer).__name__}"
        raise OptionError(f"tokenizer must be a Hub name, a folder or a transformers tokenizer; {given}.")
    name = os.path.expanduser(tokenizer)
    try:
        loaded = auto_tokenizer(name, token, trust_remote_code)
    except (OSError, ValueError, ImportError) as error:
        kind = NotFoundError if isinstance(error, OSError) else TokenizerError
        reason = shown(" ".join(str(error).split()))
        raise kind(
            f"Cannot load the tokenizer {without_credentials(name)!r}. Check its name or folder. ({reason})"
        ) from error
    # Given a model's folder without tokenizer files, transformers makes a tokenizer with an empty vocabulary.
    if len(loaded) <= len(loaded.added_tokens_decoder) + 1:
        raise TokenizerError(f"The tokenizer {name!r} has no vocabulary. Save one there with save_pretrained().")
    return loaded


@contextmanager
def _settings_kept(backend: Any) -> Iterator[None]:
    """A plain call switches truncation and padding off in the backend; put them back afterwards."""
    truncation, padding = (backend.truncation, backend.padding) if backend else (None, None)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        if truncation:
            backend.enable_truncation(**truncation)
        if padding:
            backend.enable_padding(**padding)


def _ids(tokenizer: Any, argument: str, text: str, *, framed: bool) -> tuple[int, ...]:
    return tuple(tokenizer(**{argument: text}, add_special_tokens=framed, verbose=False)["input_ids"])


def _own_frame(tokenizer: Any, argument: str) -> Frame:
    def probes() -> Iterator[str]:
        yield "a 1 ."
        yield from sorted(set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens))[:50]

    for probe in probes():
        # A vocabulary with no unknown token raises on what it lacks.
        with suppress(Exception):
            bare, full = (_ids(tokenizer, argument, probe, framed=framed) for framed in (False, True))
            places = [at for at in range(len(full)) if full[at : at + len(bare)] == bare]
            if full == bare:
                return Frame()
            if bare and len(places) == 1:
                return Frame(full[: places[0]], full[places[0] + len(bare) :])
    raise TokenizerError(
        f"Cannot tell which special tokens {type(tokenizer).__name__} adds. "
        "Check that tokenizer('some text') works and adds ids only before and after the text."
    )


def _specials(tokenizer: Any, argument: str) -> Specials:
    own = _own_frame(tokenizer, argument)
    eos, sep = tokenizer.eos_token_id, tokenizer.sep_token_id
    reuses_eos = False
    if own.tail == (eos,):
        bare, full = (_ids(tokenizer, argument, tokenizer.eos_token, framed=framed) for framed in (False, True))
        reuses_eos = full == own.head + bare
    bert_like = sep in own.tail and tokenizer.cls_token_id in own.head + own.tail
    unk = None if tokenizer.unk_token_id == eos else tokenizer.unk_token_id
    return Specials(own, eos, sep, bert_like, tokenizer.truncation_side == "left", reuses_eos, unk=unk)


def _python_key(tokenizer: Any, config: str | None) -> str:
    """Covers the tokenizer's state and the code of its classes."""
    code: list[object] = []
    for cls in type(tokenizer).__mro__[:-1]:
        # A class of a script or a notebook is hashed by value, and an imported one only by its name.
        code.append(cls)
        if cls.__module__ != "__main__":
            with suppress(OSError, TypeError, KeyError):
                code.append(inspect.getsource(sys.modules[cls.__module__]))
    # transformers only notes the arguments, to save them. A class of the user's own may act on them.
    is_stock = type(tokenizer).__module__.startswith("transformers.")
    arguments = {} if is_stock else {f"argument {name}": value for name, value in tokenizer.init_kwargs.items()}
    state = {
        name: value
        for name, value in (vars(tokenizer) | arguments).items()
        if name not in INCIDENTAL and not name.endswith(("_file", "_path")) and not (config and name == "_tokenizer")
    }
    return value_key([code, state, tokenizer.get_vocab()], f"the tokenizer {type(tokenizer).__name__}")


def snapshot(tokenizer: Any, *, as_target: bool = False) -> Snapshot:
    if isinstance(tokenizer, Snapshot):
        return tokenizer
    import tokenizers
    from transformers import PreTrainedTokenizerFast as Fast

    tokenizer = load_tokenizer(tokenizer)
    cls = type(tokenizer)
    backend = tokenizer.backend_tokenizer if isinstance(tokenizer, Fast) else None
    config, argument = None, "text_target" if as_target else "text"
    with _settings_kept(backend):
        specials = _specials(tokenizer, argument)
        if backend:
            with suppress(Exception):  # a backend with a Python component does not serialize
                config = backend.to_str()
    plain = config is not None and not encodes_in_python(cls, Fast)
    splits = bool(tokenizer.split_special_tokens)
    key = key_of(
        config and Hash(config.encode()).hexdigest(),
        None if plain else _python_key(tokenizer, config),
        specials.stored,
        specials.eos,
        specials.unk,
        splits,
        tokenizers.__version__.split(".")[:2],
    )
    name = str(tokenizer.name_or_path) or cls.__name__
    return Snapshot(
        name,
        key,
        specials,
        config if plain else None,
        splits,
        None if plain else tokenizer,
        argument,
        None if as_target else backend,
    )


class TokenizerOutline(msgspec.Struct):
    """What every engine needs of a tokenizer, without its vocabulary."""

    dtype: str
    entries: int
    added_tokens: list[str]
    model: str | None = None
    normalizer: Component | None = None
    pre_tokenizer: Component | None = None


def outline_of(tokenizer: Snapshot) -> TokenizerOutline:
    def dtype(largest_id: int) -> str:
        return "uint16" if max(largest_id, 0, *chain(*tokenizer.specials.own)) < 2**16 else "int32"

    def parsed() -> bytes:
        config = Config.parse(str(tokenizer.config))
        added, steps = [token.content for token in config.added_tokens], (config.normalizer, config.pre_tokenizer)
        return msgspec.json.encode(
            TokenizerOutline(dtype(config.largest_id), config.largest_id, added, config.model.type, *steps)
        )

    if tokenizer.config is None:
        return TokenizerOutline(
            dtype(max(tokenizer.python.get_vocab().values())), 0, list(tokenizer.python.get_added_vocab())
        )
    return msgspec.json.decode(
        kept(key_of("outline", TokenizerOutline.__struct_fields__, tokenizer.key, tokenizer.specials.own), parsed),
        type=TokenizerOutline,
    )


def ending_with(tokenizer: Snapshot, eos_token: str | None) -> Snapshot:
    """The same tokenizer, but for the token that ends a document."""
    if eos_token is None:
        return tokenizer
    import tokenizers

    backend = tokenizer.python or tokenizer.loaded or tokenizers.Tokenizer.from_str(tokenizer.config)
    if not isinstance(eos_token, str) or (id := backend.get_vocab().get(eos_token)) is None:
        raise OptionError(
            f"eos_token={eos_token!r} is no token of {shown(tokenizer.name)}. Spell it as its vocabulary does."
        )
    old = tokenizer.specials
    if (specials := replace(old, sep=id) if old.bert_like else replace(old, eos=id)) == old:
        return tokenizer
    return replace(tokenizer, key=key_of(tokenizer.key, "eos", id), specials=specials)
