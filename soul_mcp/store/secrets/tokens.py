"""Credentials that their own shape gives away: private keys, and the tokens of well-known services."""

import re

from soul_mcp.store.secrets.values import Shape, reads_as_words

# A token starts a word. It may also follow an escaped line end or a percent-encoded sign.
_STARTS_WORD = r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-Fa-f])"
_PLAIN = "[A-Za-z0-9]"
_DASHED = r"[\w-]"

# For each service, the ways in which its tokens start, and the pattern of the rest.
_SERVICES = {
    "GitHub": ("ghp_ gho_ ghu_ ghs_ ghr_", _PLAIN + "{20,}+"),
    "GitHub, fine-grained": ("github_pat_", r"\w{20,}+"),
    "GitLab": ("glpat- glrt- gldt-", _DASHED + "{20,}+"),
    "Anthropic, OpenAI, OpenRouter": ("sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-", _DASHED + "{16,}+"),
    "OpenAI, older": ("sk-", _PLAIN + "{20,}+"),
    "Other model services": ("hf_ gsk_ xai- pplx- r8_", _PLAIN + "{30,}+"),
    "Stripe": ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _PLAIN + "{16,}+"),
    "AWS": ("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9+])"),
    "Google, API key": ("AIza", _DASHED + "{35}"),
    "Google, OAuth": ("GOCSPX- ya29. 1//0", r"(?:[a-z]\.)?" + _DASHED + "{20,}+"),
    "Slack": ("xoxa- xoxb- xoxc- xoxd- xoxe- xoxp- xoxr- xoxs- xapp-", "[A-Za-z0-9-]{16,}+"),
    "Package registries": ("npm_ rubygems_", _PLAIN + "{30,}+"),
    "PyPI, Docker": ("pypi-AgE dckr_pat_", _DASHED + "{24,}+"),
    "SendGrid": ("SG.", r"[\w-]{22}\.[\w-]{43}"),
    "Shopify, DigitalOcean, Supabase, Linear, Notion": ("shpat_ shpss_ dop_v1_ sbp_ lin_api_ ntn_", _PLAIN + "{32,}+"),
    "Vault, Tailscale, Grafana, Atlassian": ("hvs. tskey- glsa_ ATATT3 sb_secret_", r"[\w=-]{24,}+"),
    "age": ("AGE-SECRET-KEY-1", "[A-Z0-9]{50,}+"),
}

_WEB_TOKEN = r"(?P<secret> eyJ (?<![\w-]eyJ) [\w-]{8,}+ \. eyJ[\w-]{8,}+ \. (?P<rest>[\w-]{8,}+) )"
_KEY_LINE = r"[A-Z ]{0,30} PRIVATE\ KEY (?:\ BLOCK)? -----"
# The share of a key's text that is long runs of base64. The rest is headers, indents and quotation marks.
_BASE64_SHARE = 0.5


def _is_random(match: re.Match[str]) -> bool:
    return not reads_as_words(match["rest"])


def _is_token(match: re.Match[str]) -> bool:
    return bool(re.compile(_STARTS_WORD).match(match.string, match.start())) and _is_random(match)


def _is_key(match: re.Match[str]) -> bool:
    """Prose and code that mention both the first and the last line of a key have words between them."""
    runs = [run for run in re.findall(r"[A-Za-z0-9+/=]{16,}", match["body"]) if not reads_as_words(run)]
    return sum(map(len, runs)) > _BASE64_SHARE * len("".join(match["body"].split()))


def _service(starts: str, rest: str) -> Shape:
    start = "|".join(map(re.escape, starts.split()))
    pattern = f"(?P<secret> (?:{start}) (?P<rest>{rest}) )"
    return Shape(tuple(starts.lower().split()), pattern, _is_token)


SHAPES = (
    Shape(
        ("private key",),
        rf"(?P<secret> -----BEGIN\ {_KEY_LINE} (?P<body> (?s:(?!-----).){{0,20000}}+ ) -----END\ {_KEY_LINE} )",
        _is_key,
    ),
    # A key that was cut off before its last line.
    Shape(
        ("private key",),
        rf"(?P<secret> -----BEGIN\ {_KEY_LINE} (?P<body> (?: (?:[\s>]|\\[rn])++ [A-Za-z0-9+/=]{{20,}}+ )++ ) )",
        _is_key,
    ),
    *(_service(starts, rest) for starts, rest in _SERVICES.values()),
    Shape(("eyj",), _WEB_TOKEN, _is_random),
    # A Telegram bot's token. Its first part is the bot's public number.
    Shape((":",), r": (?<=\d{8}:) (?P<secret> (?P<rest> (?=[\w-]{0,34}[G-Z]) [\w-]{35} ) ) (?![\w-])", _is_random),
    # A Discord bot's token.
    Shape(
        (".",),
        r"(?P<secret> [MNO] (?<![\w-].) [\w-]{23,27}+ \. [\w-]{6} \. (?P<rest>[\w-]{27,38}+) ) (?![\w-])",
        _is_random,
    ),
    Shape(
        ("hooks.slack.com/", "/api/webhooks/"),
        r"(?: hooks\.slack\.com/(?:services|workflows|triggers)/ | discord(?:app)?\.com/api/webhooks/\d++/ )"
        r"(?P<secret> (?P<rest> [\w/-]{20,}+ ) )",
        _is_random,
    ),
)
