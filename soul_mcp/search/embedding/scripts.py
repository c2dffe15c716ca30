"""Which scripts a model can read, judged by how much of its vocabulary is written in each."""

import functools
import unicodedata
from collections import Counter

from tokenizers import CompiledTokenizer

# Every eighth token is enough to count by.
_SAMPLE_STEP = 8
# An English model has up to about 500 single characters of another script, which only let it spell.
_TOKENS_OF_A_MAIN_SCRIPT = 1000
# A model with several main scripts was trained on many languages, and reads its smaller scripts too.
_SEVERAL = 3
_TOKENS_OF_A_SMALLER_SCRIPT = 100
_SAMPLE_CHARS = 1000
# One character of these scripts says about as much as this many letters.
_SYLLABLE_SCRIPTS, _LETTERS_IN_SYLLABLE = ("CJK", "HANGUL"), 3


class Scripts:
    def __init__(self, tokenizer: CompiledTokenizer) -> None:
        self._tokenizer = tokenizer

    def can_read(self, text: str) -> bool:
        """Whether at least half of the text is in scripts that the model reads."""
        if text.isascii():
            return True
        known = unknown = 0
        for script, count in Counter(map(_script_of, filter(str.isalpha, text[:_SAMPLE_CHARS]))).items():
            letters = count * (_LETTERS_IN_SYLLABLE if script in _SYLLABLE_SCRIPTS else 1)
            if script == "LATIN" or script in self._readable:
                known += letters
            else:
                unknown += letters
        return known >= unknown

    @functools.cached_property
    def _readable(self) -> set[str]:
        counts: Counter[str] = Counter()
        for token in range(0, self._tokenizer.get_vocab_size(), _SAMPLE_STEP):
            if letter := next(filter(str.isalpha, self._tokenizer.decode([token])), None):
                counts[_script_of(letter)] += _SAMPLE_STEP
        main = {script for script, count in counts.items() if count >= _TOKENS_OF_A_MAIN_SCRIPT}
        if len(main) < _SEVERAL:
            return main
        return {script for script, count in counts.items() if count >= _TOKENS_OF_A_SMALLER_SCRIPT}


@functools.lru_cache(1 << 12)
def _script_of(letter: str) -> str:
    """The first word of the letter's name in Unicode. Japanese kana count with the Chinese characters."""
    name = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "")
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name.partition(" ")[0]
