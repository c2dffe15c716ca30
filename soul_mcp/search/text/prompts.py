"""What a person's prompt does: whether it only steers the agent, or lays down a rule."""

import re

from soul_mcp.search.text import english

# Steering and rules in German, Spanish, Portuguese, French, Italian, Russian, Chinese, Japanese and Korean.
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
_FROM_NOW_ON = re.compile(
    r"\b(?:ab (?:jetzt|sofort)|von nun an|merk dir|a partir de (?:ahora|agora)|de ahora en adelante|recuerda que"
    r"|de agora em diante|désormais|dorénavant|à partir de maintenant|d'ora in poi|отныне|впредь|запомни)\b"
    r"|^(?:nunca|siempre|sempre|niemals|всегда|никогда не)\b"
    r"|从现在开始|从现在起|以后都|以后不要|永远不要|记住|今後は|これからは|앞으로는"
)
_SENTENCE = re.compile(r"(?:[^.!?;\n。！？]|[.!?](?=\w))+[?？]?")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.S)
# A rule is stated before or after whatever was pasted, so only this much of each end of a prompt is read.
_END_CHARS = 400


def is_steering(prompt: str) -> bool:
    """Whether `prompt` has no subject of its own, like "yes, go ahead"."""
    return all(word[0].lower() in _STEERING_WORDS for word in re.finditer(r"\w+", prompt))


def lays_down_rule(prompt: str) -> bool:
    """Whether `prompt` plainly states a standing rule or preference, or corrects a habit of the agent."""
    text = _CODE_BLOCK.sub("\n", prompt).lower().replace("’", "'")
    if len(text) > 2 * _END_CHARS:
        text = f"{text[:_END_CHARS]}\n…{text[-_END_CHARS:]}"
    sentences = (sentence.strip() for sentence in _SENTENCE.findall(text))
    statements = (sentence for sentence in sentences if not sentence.endswith(("?", "？")))
    return any(english.LAYS_DOWN_RULE.match(sentence) or _FROM_NOW_ON.search(sentence) for sentence in statements)
