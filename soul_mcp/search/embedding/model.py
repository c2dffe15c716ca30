"""Finding, downloading and loading an embedding model, once per process."""

import contextlib
import functools
import logging
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, absolute
from soul_mcp.search.embedding import slimming
from soul_mcp.search.embedding.folder import (
    POOLING_SETTINGS,
    PREFIX_SETTINGS,
    TOKENIZER,
    WEIGHTS,
    ModelFolder,
    weights_in,
)
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.failing import Failing
from soul_mcp.store.secrets import masked

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# After a failure, the model is not downloaded or loaded again for this long.
_RETRY_SECONDS = 600
# While it is not on this machine, we look this often whether another process has fetched it.
_LOOK_AGAIN_SECONDS = 10
_CAUSE_CHARS = 200


class ModelSource:
    """`name` is a model's name on the hub, or its folder. After a try that failed, `problem` says why."""

    def __init__(self, name: str, cache: Path) -> None:
        self.name = name
        self.embedder: Embedder | None = None
        self.folder: Path | None = None
        self.problem: str | None = None
        self._cache = cache
        # Remembers where the hub's client put the model, as importing that client is slow.
        self._pointer = cache / "models" / stable_id(name)
        self._failing = Failing.in_cache(cache, "download", name)
        self._loading = threading.Lock()
        self._download: threading.Thread | None = None
        self._found: Path | None = None
        self._next_try = 0.0
        self._next_look = 0.0

    @property
    def downloading(self) -> bool:
        return bool(self._download and self._download.is_alive())

    def fetch(self, download: bool = True, wait: float = 0) -> bool:
        """Whether the model's files are on this machine and ready, or are so within `wait` seconds.

        Without `download`, no slow work is begun.
        """
        with self._loading:
            if not self.folder and not self.downloading and time.monotonic() >= self._next_try:
                if time.monotonic() >= self._next_look:
                    self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
                    self._found = self._find()
                if self._found and not (download and slimming.is_due(self._found / TOKENIZER, self._cache)):
                    self.folder = self._found
                elif self._found or (download and not self._failed_lately()):
                    self._download = threading.Thread(target=self._prepare, name="model download", daemon=True)
                    self._download.start()
        if self._download and wait:
            self._download.join(wait)
        return self.folder is not None

    def load(self, download: bool = True, wait: float = 0) -> "Embedder | None":
        """The model, if `fetch` finds it and it can be loaded."""
        if not self.embedder and self.fetch(download, wait):
            with self._loading:
                if not self.embedder and self.folder:
                    self._open(self.folder)
        return self.embedder

    def unload(self) -> None:
        self.embedder = None

    def _find(self) -> Path | None:
        # A name is not resolved until it is known to be a path: that fails if the working directory was deleted.
        if self.name.startswith((".", "~", "${HOME}")) or os.path.isabs(self.name) or os.path.isdir(self.name):
            with contextlib.suppress(OSError):
                return absolute(self.name)
            return Path(self.name)
        with contextlib.suppress(OSError, ValueError):
            if weights_in(folder := Path(self._pointer.read_text(encoding="utf-8"))):
                return folder
        with contextlib.suppress(OSError, ValueError):
            return self._from_hub(only_cached=True)
        return None

    def _from_hub(self, only_cached: bool) -> Path:
        from huggingface_hub import errors, hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # The default models are public, so the user's token stays at home. Another model may need it.
        token = False if self.name in (DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL) else None
        fetch = functools.partial(hf_hub_download, self.name, local_files_only=only_cached, token=token)
        absent = errors.LocalEntryNotFoundError if only_cached else errors.RemoteEntryNotFoundError
        folder = Path(fetch(TOKENIZER)).parent
        # The weights come last, so that a folder which has them is complete. The English default has no settings.
        if self.name != DEFAULT_EMBEDDING_MODEL:
            for name in (POOLING_SETTINGS, PREFIX_SETTINGS):
                with contextlib.suppress(absent):
                    fetch(name)
        for name in WEIGHTS:
            with contextlib.suppress(absent):
                fetch(name)
                _note(self._pointer, str(folder))
                return folder
        raise FileNotFoundError("it has no ONNX weights")

    def _prepare(self) -> None:
        try:
            folder = self._found or self._from_hub(only_cached=False)
            if slimming.is_due(folder / TOKENIZER, self._cache):
                slimming.slim(folder / TOKENIZER, self._cache)
            self.folder = folder
        # The hub's client raises its own errors and those of its HTTP library.
        except Exception as error:
            self._fail("downloaded", error)
            self._failing.add(self.problem or "")

    def _failed_lately(self) -> bool:
        """Processes share this, so that each command that runs offline does not wait for the network anew."""
        if (failure := self._failing.read()) and 0 <= time.time() - failure.last < _RETRY_SECONDS:
            self.problem = failure.cause
            self._next_try = time.monotonic() + _LOOK_AGAIN_SECONDS
            return True
        return False

    def _open(self, folder: Path) -> None:
        try:
            files = ModelFolder.read(folder)
            from soul_mcp.search.embedding.embedder import Embedder

            self.embedder, self.problem = Embedder(files, slimming.best_copy(files.tokenizer, self._cache)), None
            self._failing.clear()
        # onnxruntime and tokenizers raise plain Exception for a file that they cannot read.
        except Exception as error:
            self.folder = None
            self._fail("loaded", error)

    def _fail(self, step: str, error: Exception) -> None:
        self._next_try = time.monotonic() + _RETRY_SECONDS
        # The hub's client wraps the error that says what went wrong in a long one of its own.
        cause = masked(" ".join(str(error.__cause__ or error).split()))[:_CAUSE_CHARS].rstrip(".")
        self.problem = f"The embedding model {self.name} could not be {step}: {cause}."


def _note(file: Path, text: str) -> None:
    with contextlib.suppress(OSError):
        disk.replace(file, text.encode())


@functools.cache
def model_source(name: str, cache: Path) -> ModelSource:
    return ModelSource(name, cache)
