"""The local ONNX model: a text as one vector, and each of its tokens as one."""

import contextlib
import ctypes
import functools
import logging
import os
import sys
import time
import unicodedata
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from soul_mcp.search.embedding.folder import ModelFolder
from soul_mcp.search.text import passages, words

Floats = NDArray[np.float32]
# Which set of tuned numbers suits a model.
Family = Literal["english", "multilingual", "unknown"]

_MOST_TOKENS = 256
_LONGEST_WORD_CHARS = 400
_FATAL_ERRORS_ONLY = 4
# The two default models, told by the size of their vocabulary and vectors, so that a copy in any folder is known too.
_FAMILIES: dict[tuple[int, int], Family] = {(30_522, 384): "english", (180_000, 384): "multilingual"}
# Background work is interrupted at most this often, so that it gets done even while calls keep coming.
_SECONDS_BETWEEN_INTERRUPTIONS = 0.4

# Every eighth token is enough to count a model's scripts by.
_SAMPLE_STEP = 8
# An English model has up to about 500 single characters of another script, which only let it spell.
_TOKENS_OF_A_MAIN_SCRIPT = 1000
# A model with several main scripts was trained on many languages, and reads its smaller scripts too.
_SEVERAL = 3
_TOKENS_OF_A_SMALLER_SCRIPT = 100
_SAMPLE_CHARS = 1000
# One character of these scripts says about as much as this many letters.
_SYLLABLE_SCRIPTS, _LETTERS_IN_SYLLABLE = ("CJK", "HANGUL"), 3


class Encoded(NamedTuple):
    """A passage as it is stored. Both parts are empty if the model cannot read it."""

    # One byte for each dimension.
    vector: bytes
    # For each telling token, one bit for each dimension.
    token_bits: bytes


_UNREADABLE = Encoded(b"", b"")
_log = logging.getLogger(__name__)


class QueryVectors(NamedTuple):
    """`whole` has length 1. `tokens` has a row for each telling token, and `words` has the word that it is part of."""

    whole: Floats
    tokens: Floats
    words: list[str]


class Interrupted(Exception):
    """The model was needed for a call, and gave up its background work."""


class Embedder:
    """Runs each text alone. With no padding that is as quick as a batch, and a quantised result is repeatable."""

    def __init__(self, folder: ModelFolder, tokenizer: Path | None = None) -> None:
        """`tokenizer` names a copy to use in place of the folder's own."""
        self._folder = folder
        return_free_memory()
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer or folder.tokenizer)).compile()
        return_free_memory()
        self._session = _session(folder)
        return_free_memory()
        self._inputs = {node.name for node in self._session.get_inputs()}
        self._output = [self._session.get_outputs()[0].name]
        self._telling: dict[int, bool] = {}
        self._last_query: tuple[str, QueryVectors] | None = None
        self._background_run: onnxruntime.RunOptions | None = None
        self._last_interruption = 0.0
        self._helper = ThreadPoolExecutor(1, "embedder")
        self._begun: tuple[str, Future[Encoded]] | None = None
        marks = self._tokenizer.encode("", padding=None).ids
        self._opening_mark, self._closing_mark = marks[:1], marks[1:]
        self._query_prefix = self.tokens(folder.query_prefix.rstrip())
        self._passage_prefix = self.tokens(folder.passage_prefix.rstrip())
        self.width: int = len(self._run([], self.tokens("probe"))[0])
        size = self._tokenizer.get_vocab_size()
        self.family = _FAMILIES.get((size, self.width), "unknown")
        # Tells this model's vectors from another's, whatever either is called.
        self.key = passages.digest(folder.fingerprint())

    def can_read(self, text: str) -> bool:
        """False if most of the text is in scripts that the model has not learned. Its vector would mean nothing."""
        if text.isascii():
            return True
        known = unknown = 0
        for script, count in Counter(map(_script_of, filter(str.isalpha, text[:_SAMPLE_CHARS]))).items():
            letters = count * (_LETTERS_IN_SYLLABLE if script in _SYLLABLE_SCRIPTS else 1)
            if script == "LATIN" or script in self._scripts:
                known += letters
            else:
                unknown += letters
        return known >= unknown

    @functools.cached_property
    def _scripts(self) -> set[str]:
        """The scripts that the model reads, judged by how much of its vocabulary is written in each."""
        counts: Counter[str] = Counter()
        for token in range(0, self._tokenizer.get_vocab_size(), _SAMPLE_STEP):
            if letter := next(filter(str.isalpha, self._tokenizer.decode([token])), None):
                counts[_script_of(letter)] += _SAMPLE_STEP
        main = {script for script, count in counts.items() if count >= _TOKENS_OF_A_MAIN_SCRIPT}
        if len(main) < _SEVERAL:
            return main
        return {script for script, count in counts.items() if count >= _TOKENS_OF_A_SMALLER_SCRIPT}

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None).ids

    def tells(self, token: int) -> bool:
        """Whether a token says something: it is not punctuation, a stop word, or one that the model does not know."""
        if token not in self._telling:
            text = self._tokenizer.decode([token], skip_special_tokens=True).strip()
            self._telling[token] = any(map(str.isalnum, text)) and not words.is_stop_word(text)
        return self._telling[token]

    def embed_query(self, text: str) -> QueryVectors:
        """The last query is remembered, as it is often asked again with another scope."""
        if (last := self._last_query) and last[0] == text:
            return last[1]
        # Word by word, as the tokenizer does not say which word a token came from.
        tokens: list[int] = []
        token_words: list[str] = []
        for word in text.split()[:_MOST_TOKENS]:
            # Some tokenizers make the space before a word part of its first token.
            space = " " if tokens or self._query_prefix else ""
            of_word = self.tokens(space + word[:_LONGEST_WORD_CHARS])[: _MOST_TOKENS - len(tokens)]
            tokens += of_word
            token_words += [word] * len(of_word)
        whole, vectors = self._run(self._query_prefix, tokens)
        telling = [at for at, token in enumerate(tokens) if self.tells(token)]
        found = QueryVectors(whole, vectors[telling], [token_words[at] for at in telling])
        self._last_query = text, found
        return found

    def begin(self, text: str) -> None:
        """Start to encode a text in another thread. If `finish` asks for that text next, it takes the result."""
        self._begun = text, self._helper.submit(self.encode, text)

    def finish(self, text: str) -> Encoded:
        begun, self._begun = self._begun, None
        return begun[1].result() if begun and begun[0] == text else self.encode(text)

    def encode(self, text: str, in_background: bool = False) -> Encoded:
        """In the background this raises Interrupted if `interrupt` is called meanwhile."""
        if not self.can_read(text):
            return _UNREADABLE
        tokens = self.tokens(f" {text}" if self._passage_prefix else text)[:_MOST_TOKENS]
        options = onnxruntime.RunOptions() if in_background else None
        if options:
            options.log_severity_level = _FATAL_ERRORS_ONLY
            self._background_run = options
        try:
            whole, vectors = self._run(self._passage_prefix, tokens, options)
        # onnxruntime has no exception of its own for a run that was stopped.
        except Exception:
            if options and options.terminate:
                raise Interrupted from None
            _log.exception("The model failed on a text of %d tokens, which is found by its words alone.", len(tokens))
            return _UNREADABLE
        finally:
            if options:
                self._background_run = None
        telling = vectors[[at for at, token in enumerate(tokens) if self.tells(token)]]
        as_bytes = np.rint(whole * (127 / np.abs(whole).max())).astype(np.int8)
        return Encoded(as_bytes.tobytes(), signs(telling if len(telling) else whole[None]).tobytes())

    def interrupt(self) -> None:
        """Stop the text that is being embedded in the background, so that a call has the processor to itself."""
        run = self._background_run
        if run and time.monotonic() - self._last_interruption > _SECONDS_BETWEEN_INTERRUPTIONS:
            self._last_interruption = time.monotonic()
            run.terminate = True

    def _run(
        self, prefix: list[int], tokens: list[int], options: onnxruntime.RunOptions | None = None
    ) -> tuple[Floats, Floats]:
        """The vector of the whole, at length 1, and a vector for each of `tokens`."""
        opening = [*self._opening_mark, *prefix]
        ids = np.array([[*opening, *tokens, *self._closing_mark]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors: Floats = self._session.run(self._output, {name: feed[name] for name in self._inputs}, options)[0][0]
        if self._folder.pooling == "mean":
            # The sum points the same way as the mean.
            whole = np.ones(len(vectors), np.float32) @ vectors
        else:
            whole = vectors[0 if self._folder.pooling == "first" else -1]
        return whole / np.sqrt(whole @ whole), vectors[len(opening) : len(opening) + len(tokens)]


@functools.lru_cache(1 << 12)
def _script_of(letter: str) -> str:
    """The first word of the letter's name in Unicode. Japanese kana count with the Chinese characters."""
    name = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "")
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name.partition(" ")[0]


def _session(folder: ModelFolder) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # A second thread takes a third off a short text, and more gain little. It rests as soon as a run ends.
    options.intra_op_num_threads = min(os.cpu_count() or 1, 2)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_cpu_mem_arena = False
    options.log_severity_level = _FATAL_ERRORS_ONLY
    return onnxruntime.InferenceSession(str(folder.weights), options, providers=["CPUExecutionProvider"])


def return_free_memory() -> None:
    """Loading and running a model take far more memory than they keep, and glibc holds on to it unless asked."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


def signs(vectors: NDArray[np.float32] | NDArray[np.int8]) -> NDArray[np.uint64]:
    """Each row's signs, 64 to a number."""
    bits = np.packbits(vectors > 0, axis=1)
    if bits.shape[1] % 8:
        bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    return bits.view(np.uint64)
