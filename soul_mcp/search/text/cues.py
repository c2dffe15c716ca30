"""What a passage's wording shows: who speaks, and whether it asks, tells of a change or lays down a rule."""

import re

from soul_mcp.search.text import english, languages, words

# A passage's traits, one bit each.
QUESTION = 1 << 0
ASSISTANT = 1 << 1
# A turn that was logged, captured or recorded. It may only repeat a memory that was shown to the agent.
ECHO = 1 << 2
CHANGE = 1 << 3
# The passage is to be given a vector.
EMBEDDED = 1 << 4
ABOUT_SELF = 1 << 5
RULE = 1 << 6
# The passage is plainly not in English.
FOREIGN = 1 << 7
# The passage opens an entry that may update another or be updated, and that entry is a fact and no turn.
STATEMENT, FACT = 1 << 14, 1 << 15

_ECHO_ORIGINS = ("ask", "capture", "record")
# A name of up to three words and a colon, perhaps in bold.
_SPEAKER = re.compile(r"\**([^\W\d_][\w.'-]{0,24})(?: [\w.'-]{1,24}){0,2}\**:\**\s")
_QUESTION_MARK = re.compile("[?？؟]")
_OPENING_CHARS = 800
# Steering in German, Spanish, Portuguese, French, Italian, Russian, Chinese, Japanese and Korean.
_STEERING_WORDS = english.STEERING_WORDS | frozenset(
    """
    ja nein bitte danke gut genau weiter mach das es nochmal passt hallo
    sí si vale gracias por favor sigue continúa adelante hazlo perfecto bien hola
    sim não obrigado obrigada continua pode certo olá
    oui non merci vas d accord parfait bonjour il te vous plaît
    sì grazie vai avanti va bene perfetto ciao
    да нет спасибо хорошо ок давай дальше продолжай пожалуйста отлично привет
    好 好的 是 是的 对 不 可以 行 继续 请继续 谢谢 你好
    はい いいえ ありがとう 続けて お願いします 了解
    네 응 아니요 좋아 계속 계속해 고마워 감사합니다
    """.split()  # noqa: SIM905
)


def is_steering(prompt: str) -> bool:
    """Whether `prompt` has no subject of its own, like "yes, go ahead"."""
    return all(word[0].lower() in _STEERING_WORDS for word in re.finditer(r"\w+", prompt))


def about_whom(text: str) -> str:
    """The relative or companion that a fact opens with, if any."""
    match = english.SOMEONE_ELSE.match(text[:_OPENING_CHARS].lower())
    return match[1] if match else ""


def implied(text: str) -> str:
    """Words for the states that the changes in `text` lead to."""
    opening = f" {text[:1].lower()}{text[1:_OPENING_CHARS]}"
    return " ".join(state for state, change in english.STATES_AFTER_CHANGE.items() if change.search(opening))


def speaker_of(text: str) -> str:
    """The first word of an opening label, as in "User: "."""
    match = _SPEAKER.match(text)
    name = next(iter(words.split(match[1])), "").casefold() if match else ""
    return "" if name in english.LABELS else name


def without_speaker(text: str) -> str:
    return text[match.end() :] if (match := _SPEAKER.match(text)) else text


def _speaks_of_self(text: str) -> bool:
    mentions = len(english.FIRST_PERSON.findall(text))
    return mentions > 0 and mentions > len(english.SECOND_PERSON.findall(text))


def traits(passage: str, first: bool, speaker: str, origin: str) -> int:
    """The bits that apply to a passage. `first` says that it opens its entry or note."""
    text, is_assistant = passage.lower(), speaker in english.ASSISTANT_NAMES
    applies = {
        QUESTION: _QUESTION_MARK.search(text),
        ASSISTANT: is_assistant,
        ECHO: origin in _ECHO_ORIGINS,
        CHANGE: first and english.CHANGE.search(text),
        RULE: first and not is_assistant and english.RULE.search(text),
        ABOUT_SELF: first and _speaks_of_self(text),
        FOREIGN: languages.is_foreign(passage),
        # An assistant's long answer names its subject at the start. The rest is found by its words.
        EMBEDDED: first or not is_assistant,
    }
    return sum(trait for trait, found in applies.items() if found)
