"""Masking credentials of well-known shapes."""

import re

MASK = "[secret masked]"

# Each shape: literal clues that make the pattern worth running, and the pattern.
_SHAPES = [
    (
        ("PRIVATE KEY",),
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----).){0,20000}+-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{20,})++)",
    ),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"gh[pousr]_[A-Za-z0-9]{20,}"),
    (("github_pat_",), r"github_pat_\w{20,}"),
    (("glpat-",), r"glpat-[\w-]{20,}"),
    (("sk-",), r"(?<![A-Za-z0-9])sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"),
    (("k_live_", "k_test_", "whsec_"), r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    (("AKIA", "ASIA"), r"(?<![A-Z0-9])A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    (("ecret", "ECRET"), r"(?P<keep>(?i:secret_?access_?key)[\"']? ?[=:] ?[\"']?)[A-Za-z0-9/+]{40}"),
    (("AIza",), r"AIza[\w-]{35}"),
    (("xox", "xapp-"), r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{16,}"),
    (("hooks.slack",), r"(?P<keep>hooks\.slack\.com/services/)[\w/]{20,}"),
    (("hf_", "npm_", "gsk_", "xai-"), r"(?<![A-Za-z0-9])(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{30,}"),
    (("pypi-",), r"pypi-AgE[\w-]{40,}"),
    (("SG.",), r"SG\.[\w-]{22}\.[\w-]{43}"),
    (("eyJ",), r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"),
    (("Bearer ",), r"(?P<keep>Bearer )(?=[\w.~+/-]{0,60}\d)[\w.~+/-]{24,}=*"),
    (("://",), r"(?P<keep>://[^\s:/@\[\"?#]{0,100}+:)(?!\d+[?#])[^\s/@\[\"]{1,200}+(?=@)"),
]


def mask(text: str, spared: str = "") -> tuple[str, int]:
    """The text without its credentials, and how many there were. Those that `spared` holds too are left."""
    total = 0

    def hidden(match: re.Match[str]) -> str:
        nonlocal total
        if match[0] in spared:
            return match[0]
        total += 1
        return match.groupdict().get("keep", "") + MASK

    for clues, pattern in _SHAPES:
        for clue in clues:
            if clue in text:
                text = re.sub(pattern, hidden, text, flags=re.S | re.A)
                break
    return text, total


def masked(text: str) -> str:
    return mask(text)[0]
