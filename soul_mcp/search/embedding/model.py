"""Finding, downloading and loading the embedding model, once per process."""

import contextlib
import functools
import logging
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL, absolute
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.secrets import masked

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_RETRY_SECONDS = 600


class ModelSource:
    """`problem` says why there is no model, after a try that failed."""

    def __init__(self, name: str, cache: Path) -> None:
        self.name = name
        self.embedder: Embedder | None = None
        self.folder: Path | None = None
        self.problem: str | None = None
        # Remembers where the hub's client put the model, as importing that client is slow.
        self._pointer = cache / "models" / stable_id(name)
        self._failure = self._pointer.with_suffix(".failed")
        self._loading = threading.Lock()
        self._download: threading.Thread | None = None
        self._next_try = 0.0

    @property
    def downloading(self) -> bool:
        return bool(self._download and self._download.is_alive())

    def load(self, download: bool = True, wait: float = 0) -> "Embedder | None":
        """The model, if it is on this machine or arrives within `wait` seconds."""
        if self.embedder:
            return self.embedder
        with self._loading:
            if not self.embedder and not self.downloading and time.monotonic() >= self._next_try:
                if folder := self._find():
                    self._open(folder)
                elif download and not self._failed_lately():
                    self._download = threading.Thread(target=self._fetch, daemon=True)
                    self._download.start()
        if self._download and wait:
            self._download.join(wait)
        return self.embedder

    def _find(self) -> Path | None:
        if absolute(self.name).is_dir() or self.name.startswith((".", "~")) or Path(self.name).is_absolute():
            return absolute(self.name)
        with contextlib.suppress(OSError, ValueError):
            if _weights(folder := Path(self._pointer.read_text(encoding="utf-8"))):
                return folder
        with contextlib.suppress(OSError, ValueError):
            return self._from_hub(local=True)
        return None

    def _from_hub(self, local: bool) -> Path:
        from huggingface_hub import errors, hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # The default model is public, so the user's token stays at home. Another may need it.
        token = False if self.name == DEFAULT_EMBEDDING_MODEL else None
        fetch = functools.partial(hf_hub_download, self.name, local_files_only=local, token=token)
        folder = Path(fetch(_TOKENIZER)).parent
        for name in _WEIGHTS:
            with contextlib.suppress(errors.LocalEntryNotFoundError if local else errors.RemoteEntryNotFoundError):
                fetch(name)
                _note(self._pointer, str(folder))
                return folder
        raise FileNotFoundError("it has no ONNX weights")

    def _fetch(self) -> None:
        try:
            self._open(self._from_hub(local=False))
        # The hub's client raises its own errors and those of its HTTP library.
        except Exception as error:
            self._fail("downloaded", error)
            _note(self._failure, self.problem or "")

    def _failed_lately(self) -> bool:
        """Shared by processes, so that each command run offline does not wait for the network anew."""
        with contextlib.suppress(OSError, ValueError):
            if 0 <= time.time() - self._failure.stat().st_mtime < _RETRY_SECONDS:
                self.problem = self._failure.read_text(encoding="utf-8")
                self._next_try = time.monotonic() + 10
                return True
        return False

    def _open(self, folder: Path) -> None:
        try:
            from soul_mcp.search.embedding.embedder import Embedder

            if not (weights := _weights(folder)):
                raise FileNotFoundError(f"{folder} needs {_TOKENIZER} and model.onnx")
            self.embedder, self.folder, self.problem = Embedder(weights, folder / _TOKENIZER), folder, None
        # onnxruntime and tokenizers raise plain Exception for a file that they cannot read.
        except Exception as error:
            self._fail("loaded", error)

    def _fail(self, step: str, error: Exception) -> None:
        self._next_try = time.monotonic() + _RETRY_SECONDS
        self.problem = (
            f"The embedding model {self.name} could not be {step}: {masked(' '.join(str(error).split()))[:200]}. "
            "Recall goes by words until it can. Check the network and SOUL_EMBEDDING_MODEL."
        )


def _weights(folder: Path) -> Path | None:
    found = (folder / name for name in _WEIGHTS if (folder / name).is_file() and (folder / _TOKENIZER).is_file())
    return next(found, None)


def _note(file: Path, text: str) -> None:
    with contextlib.suppress(OSError):
        disk.replace(file, text.encode())


@functools.cache
def model_source(name: str, cache: Path) -> ModelSource:
    return ModelSource(name, cache)
