"""A model's files, laid out as on the Hugging Face hub, and what they say about how to use it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

TOKENIZER = "tokenizer.json"
# Where a model's weights may lie. The small, quantised forms come first.
WEIGHTS = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
# A model may lack these. It then takes the mean of its tokens, and has no prefixes.
POOLING_SETTINGS, PREFIX_SETTINGS = "1_Pooling/config.json", "config_sentence_transformers.json"
_SAMPLE_BYTES = 1 << 16

Pooling = Literal["mean", "first", "last"]


@dataclass(frozen=True)
class ModelFolder:
    weights: Path
    tokenizer: Path
    # Which tokens' vectors make the vector of a text.
    pooling: Pooling
    # What the model was trained to see before a question, and before a stored text.
    query_prefix: str
    passage_prefix: str

    @classmethod
    def read(cls, folder: Path) -> "ModelFolder":
        if not (weights := weights_in(folder)):
            raise FileNotFoundError(f"{folder} needs {TOKENIZER} and model.onnx")
        prefixes = _settings(folder / PREFIX_SETTINGS).get("prompts") or {}
        passage_prefix = prefixes.get("document") or prefixes.get("passage") or ""
        pooling = _pooling(_settings(folder / POOLING_SETTINGS))
        return cls(weights, folder / TOKENIZER, pooling, prefixes.get("query") or "", passage_prefix)

    def fingerprint(self) -> bytes:
        """Differs between models that give different vectors, without reading the whole of their weights."""
        size = self.weights.stat().st_size
        with self.weights.open("rb") as stream:
            stream.seek(size // 2)
            sample = stream.read(_SAMPLE_BYTES)
        return f"{size} {self.tokenizer.stat().st_size} {self.pooling} {self.passage_prefix}".encode() + sample


def weights_in(folder: Path) -> Path | None:
    """The file of weights, if the folder holds a whole model."""
    if not (folder / TOKENIZER).is_file():
        return None
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def _settings(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


def _pooling(settings: dict[str, Any]) -> Pooling:
    if settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls":
        return "first"
    if settings.get("pooling_mode_lasttoken") or settings.get("pooling_mode") == "lasttoken":
        return "last"
    return "mean"
