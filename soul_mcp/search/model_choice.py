"""Which embedding model a home uses: the first one, until another language than English is more than incidental."""

from typing import TYPE_CHECKING

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL
from soul_mcp.search.embedding.model import ModelSource, model_source
from soul_mcp.search.index.cache import IndexFiles
from soul_mcp.search.text.languages import is_foreign
from soul_mcp.store import disk

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Another language counts once this many entries and notes are in it, and they are at least this share of all.
_FOREIGN_RECORDS, _FOREIGN_SHARE = 3, 0.05
# In a large home, a smaller share is enough.
_MANY_FOREIGN_RECORDS, _FOREIGN_SHARE_OF_MANY = 100, 0.01
# It also counts once this many of the latest questions are in it.
_FOREIGN_QUESTIONS, _LATEST_QUESTIONS = 3, 20
# A home that changed only for its questions goes back after this many in a row in English, which the first model
# answers better.
_ENGLISH_QUESTIONS = 50

_FOR_MEMORIES = "many of its memories are not in English"
_FOR_QUESTIONS = "it is often asked in another language than English"

# The index's label keeps why the home changed its model, and a letter for each of the latest questions.
_REASON, _QUESTIONS = "multilingual", "questions"
_FOREIGN, _ENGLISH = "f", "e"


class ModelChoice:
    """All processes of a home share the choice. Either name may be None."""

    def __init__(self, files: IndexFiles, first: str | None, multilingual: str | None) -> None:
        self._files = files
        self._first = model_source(first, files.cache) if first else None
        self._multilingual = model_source(multilingual, files.cache) if first and multilingual else None
        # The model that `load` gave last.
        self._in_use: ModelSource | None = None
        self._label_signature: disk.Signature | None = None
        self._reason = ""
        self._questions = ""
        self._last_question = ""

    @property
    def downloading(self) -> bool:
        return any(source and source.downloading for source in (self._first, self._multilingual))

    @property
    def is_off(self) -> bool:
        return self._first is None

    def loaded(self) -> "Embedder | None":
        """The model in use, if it needs no loading."""
        return self._in_use.embedder if self._in_use else None

    def load(self, download: bool, wait: float = 0) -> "Embedder | None":
        """The model to use. While the multilingual one cannot be had, that is the first one."""
        if not self._first:
            return None
        self._read_label()
        if self._reason and self._multilingual and self._multilingual.fetch(download, wait):
            if self._in_use is self._first is not self._multilingual:
                self._first.unload()
            if embedder := self._multilingual.load(download):
                self._in_use = self._multilingual
                return embedder
        if self._multilingual and self._in_use is self._multilingual is not self._first:
            self._multilingual.unload()
        self._in_use = self._first
        return self._first.load(download, wait)

    def note_records(self, foreign: int, total: int) -> None:
        """Take note of how many of the home's entries and notes are not in English."""
        share = _FOREIGN_SHARE_OF_MANY if foreign >= _MANY_FOREIGN_RECORDS else _FOREIGN_SHARE
        if foreign >= _FOREIGN_RECORDS and foreign >= share * total and self.may_change():
            self._save(_FOR_MEMORIES, "")

    def note_question(self, text: str) -> None:
        if not self.may_change():
            return
        # A question that is asked again, or is still being typed, counts once.
        last = self._last_question
        if last and (text.startswith(last) or last.startswith(text)):
            return
        foreign = is_foreign(text)
        self._last_question = text if foreign else ""
        # Nothing is written while all the latest questions are in English.
        if not foreign and _FOREIGN not in self._questions:
            return
        questions = (self._questions + (_FOREIGN if foreign else _ENGLISH))[-_ENGLISH_QUESTIONS:]
        if questions[-_LATEST_QUESTIONS:].count(_FOREIGN) >= _FOREIGN_QUESTIONS:
            self._save(_FOR_QUESTIONS, questions)
        else:
            self._save(self._reason if _FOREIGN in questions else "", questions)

    def may_change(self) -> bool:
        """False once the home has changed for its memories, which is for good."""
        self._read_label()
        return bool(self._multilingual) and self._reason != _FOR_MEMORIES

    def name(self) -> str | None:
        return self._in_use.name if self._in_use and self._in_use.embedder else None

    def problem(self) -> str | None:
        """Why recall goes by words alone, if that is because of a fault."""
        if self.loaded() or not self._first or not self._first.problem:
            return None
        return f"{self._first.problem} Until then, recall goes by words."

    def explanation(self) -> str:
        """A sentence or two on why the model in use is the one."""
        if not self._first:
            return "SOUL_EMBEDDING_MODEL is off, so recall goes by words alone."
        if not self._multilingual:
            if self._first.name != DEFAULT_EMBEDDING_MODEL:
                return "SOUL_EMBEDDING_MODEL names this model."
            return "This is the English model. The settings keep the home on it, whatever its language."
        if not self._reason:
            return "This is the English model. The home changes to a multilingual one if it comes to need that."
        if self._in_use is self._multilingual:
            return f"The home changed to the multilingual model because {self._reason}."
        state = self._multilingual.problem or f"{self._multilingual.name} has yet to be downloaded."
        return f"The home needs the multilingual model because {self._reason}. {state}"

    def _save(self, reason: str, questions: str) -> None:
        if (reason, questions) != (self._reason, self._questions):
            self._reason, self._questions = reason, questions
            self._files.write_label(**{_REASON: reason, _QUESTIONS: questions})

    def _read_label(self) -> None:
        if not self._multilingual or self._reason == _FOR_MEMORIES:
            return
        if (signature := self._files.label_signature()) != self._label_signature:
            self._label_signature, label = signature, self._files.read_label()
            self._reason, self._questions = str(label.get(_REASON, "")), str(label.get(_QUESTIONS, ""))
