"""The local ONNX model: a text's tokens as vectors."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from soul_mcp.search.text import passages, words

Floats = NDArray[np.float32]

_MOST_TOKENS = 256


class Embedder:
    """Runs each text alone: with no padding it is as quick as a batch, and a quantised result is repeatable."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # A second thread takes a third off a short text; more gain little. It rests as soon as a run ends.
        options.intra_op_num_threads = min(os.cpu_count() or 1, 2)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = {node.name for node in self._session.get_inputs()}
        self._output = [self._session.get_outputs()[0].name]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer)).compile()
        self._telling: dict[int, bool] = {}
        self._frame = self._tokenizer.encode("", padding=None).ids
        probe = self.run(self.tokens("probe"))
        self.width: int = probe.shape[1]
        # Tells this model's vectors from another's, whatever either is called.
        self.key = passages.digest(
            b"%d %d %d" % (weights.stat().st_size, tokenizer.stat().st_size, self.width) + _sample(weights)
        )

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None).ids

    def tells(self, token: int) -> bool:
        """Whether a token says something: not punctuation, a stop word or one that the model does not know."""
        if token not in self._telling:
            text = self._tokenizer.decode([token], skip_special_tokens=True).strip()
            self._telling[token] = any(map(str.isalnum, text)) and not words.is_stop_word(text)
        return self._telling[token]

    def run(self, tokens: list[int]) -> Floats:
        """A vector for each token, after one for the opening mark and before one for the closing mark."""
        ids = np.array([[*self._frame[:1], *tokens[:_MOST_TOKENS], *self._frame[1:]]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors: Floats = self._session.run(self._output, {name: feed[name] for name in self._inputs})[0][0]
        return vectors

    def encode(self, text: str) -> tuple[bytes, bytes]:
        """A passage as it is stored: its mean in one byte a dimension, its telling tokens in one bit."""
        tokens = self.tokens(text)[:_MOST_TOKENS]
        vectors = self.run(tokens)
        mean = vectors.mean(0)
        telling = [at for at, token in enumerate(tokens, 1) if self.tells(token)] or [0]
        return np.rint(mean * (127 / np.abs(mean).max())).astype(np.int8).tobytes(), signs(vectors[telling]).tobytes()


def _sample(file: Path) -> bytes:
    with file.open("rb") as stream:
        stream.seek(file.stat().st_size // 2)
        return stream.read(1 << 16)


def signs(vectors: NDArray[np.float32] | NDArray[np.int8]) -> NDArray[np.uint64]:
    """Each row's signs, 64 to a number."""
    bits = np.packbits(vectors > 0, axis=1)
    if bits.shape[1] % 8:
        bits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    return bits.view(np.uint64)
