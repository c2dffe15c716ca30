"""Credentials that the text around them names: in a setting, an address, a header or a command line."""

import base64
import binascii
import re
import string

from soul_mcp.store.secrets.values import Shape, is_mostly_words, is_placeholder, reads_as_words

# The words that the name of a credential can end in. Each case is spelled out, which makes the search far quicker.
_NAME_ENDS = ("password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "key", "auth", "sig", "signature")
_ANY_NAME_END = "|".join(case(end) for end in _NAME_ENDS for case in (str.lower, str.title, str.upper))
_SETTING = rf"""
    (?P<name_end> {_ANY_NAME_END} ) (?i:_base|-data)? (?: \\?["'] | \*\* | ` )?
    (?P<sign> [ \t]{{0,20}}+ (?: := | => | = (?!=) | : (?![:/]) (?:\*\*)? ) [ \t]{{0,20}}+
            | > (?=[^<\s]{{1,200}}+</) )
    (?P<quote> \\?["'`] )?
    (?P<secret> (?(quote) (?: (?!(?P=quote)) [^\n] ){{1,2000}}+ (?=(?P=quote))
                        | (?: [^\s"'`<,;&\\] | [,;&] (?! [\w .-]{{1,30}}= | [\s"'] | \Z ) )++ ) )
"""
_LONGEST_NAME = 60
_SHORTEST_PASSWORD = 4
_SHORTEST_KEY = 16
_SHORTEST_KEY_IN_ENVIRONMENT = 8
# Passwords and keys are told apart by name, because a password may be any word, while a key looks generated.
_PASSWORD_NAME = r"""(?x) (?i: (?<!1) pass (?:word|wd|phrase) | [_.-] secret | secret [_-]? key
    | (?:db|sql|pg|redis|smtp|mail|ftp|ssh|user|admin|root|auth|store|key) [_.-]? (?:pass|pwd) ) $
    | (?: [a-z] Secret | (?:^|_) (?:PASS|SECRET) | _PWD | ^[Pp]wd ) $"""
_KEY_NAME = r"""(?ix) (?: pass | pwd | secret | _auth | token | (?: api | access | account | app | auth | private
    | client | encryption | signing | master | service | role | subscription ) [_.-]? key ) $"""
_KEY_NAME_IN_ADDRESS = ("key", "sig", "signature", "x-amz-signature", "auth")
_CURSOR_NAME = r"(?i)(?:page|next|continuation|sync|resumption|publickey)[_-]?token$"
# A version, a date, a range, a ticket or a constant.
_NUMBER = r"[\^~<>=v]*\d+[./-]\d[\d./*x-]*$|#\d+$|0x[0-9a-fA-F]+$"
# What a password manager makes: long, of both cases, and without the brackets of an expression.
_GENERATED = r"(?=.*[a-z][A-Z\d])(?=.*[A-Z])(?![\w$]{1,2}\.)[^\s()\[\]{}<>?:,;]{12,}"
_ABOUT_PASSWORDS = r"(?i)pass|pwd|secret|key"
_TEMPLATE = r"\$[{(]|\{\w*\}"
_PHRASE_OR_PATH = r"\s|^~?/[\w.-]+/[\w./-]*$|://"
_LOOKUP_OR_PATH = r"[/~.]|[\w.]+[(\[]|.*\b(?:env|environ|settings|config|self)\."
# A numbered variable such as password2, or a name that an operator follows.
_VARIABLE = r"[a-z_]*(?:pass|pwd|secret)[a-z_]*\d|[\w$]+[=(\[{|:]+[^=].*"
# A call, an index, an attribute, a path or an address.
_CODE_OR_PATH = r"[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_#]|[(\[])|[!(\[{*&/~]|\.\.?/|\w+://|[A-Za-z]:\\"

# The password of a database may hold / and @, so it runs to the last @. Some schemes have a version there instead.
_ADDRESS = r"""
    :// (?<!http://) (?<!https://) (?<!ssh://) (?<!git://) (?<!file://) (?<!github://) (?<!npm://)
    [^\s:/\[\]"'`<>?\#]{0,100}+ :
    (?P<secret> (?: (?!://|[?&]\w{1,40}=) [^\s"`] ){1,300} ) @ (?= [\w\[$%{</] )
"""
# In a web address the password ends before the first host name. A later @ belongs to the path, as in /package@1.2.
_WEB_ADDRESS = r"""
    :// (?: (?<=http://) | (?<=https://) | (?<=ssh://) | (?<=git://) ) [^\s:/\[\]"'`<>?\#]{0,100}+ :
    (?! \d*+ [/?\#] )
    (?P<secret> (?: (?!://|[?&]\w{1,40}=) [^\s"`] ){1,300}? (?<!/)
                (?= @ [\w-]{1,63}+ \. (?!\d++(?!\.)) [\w.:-]{1,250}+ (?!@) )
              | [^\s"`/]{1,300} ) @ (?= [\w\[$%{<] )
"""


def _is_secret_setting(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - _LONGEST_NAME, 0) : match.start()]
    lead = before.rstrip(string.ascii_letters + string.digits + "_.-")
    name, value = before[len(lead) :] + match["name_end"], match["secret"]
    is_parameter = lead.endswith(("?", "&", ";")) and "." not in name
    # The value of an environment variable, an option, or a parameter of an address or connection string is a
    # literal even without quotes. Elsewhere it could be an expression in source code.
    is_literal = match["sign"] == "=" and (name.isupper() or is_parameter or name.startswith("--"))
    is_quoted = bool(match["quote"]) or match["sign"] == ">"
    if not is_literal and not is_quoted:
        value = re.split("[,;]", value)[0]
    # In `hidden ? "password" : "text"` the colon assigns nothing.
    if is_placeholder(value) or re.match(_NUMBER, value) or re.search(r"\? ?[\"']$", lead):
        return False
    # Only an element of that name holds a credential. In <label for="password">, an attribute has it.
    if match["sign"] == ">" and not lead.endswith("<"):
        return False
    if re.search(_PASSWORD_NAME, name):
        is_literal = is_literal or (not is_quoted and _is_word_in_settings(match, name, lead))
        return _is_password(value, name, is_literal, is_quoted)
    if re.search(_KEY_NAME, name) or (is_parameter and name.lower() in _KEY_NAME_IN_ADDRESS):
        shortest = _SHORTEST_KEY_IN_ENVIRONMENT if is_literal and name.isupper() else _SHORTEST_KEY
        return _is_key(value, shortest) and not re.search(_CURSOR_NAME, name)
    return False


def _is_password(value: str, name: str, is_literal: bool, is_quoted: bool) -> bool:
    """A password may be any word, so the surer it is that this is a value, the less the value must look like one."""
    if len(value) < _SHORTEST_PASSWORD or re.search(_TEMPLATE, value):
        return False
    is_about_passwords = bool(re.search(_ABOUT_PASSWORDS, value))
    if re.fullmatch(_GENERATED, value) and not is_about_passwords and not is_mostly_words(value):
        return True
    if not is_quoted and re.match(_CODE_OR_PATH, value):
        return is_literal and not re.match(_LOOKUP_OR_PATH, value)
    if is_literal:
        return True
    if re.search(_PHRASE_OR_PATH, value) or not value.isascii():
        return False
    if is_quoted:
        return not (is_about_passwords and reads_as_words(value)) and value.lower() != name.lower()
    # What is left may be a word of a sentence or a variable's name. Only a digit or a sign tells it from those.
    value = value.rstrip(".:)]}?!")
    return bool(re.search(r"[\d@#%!^&*]", value)) and not re.fullmatch(_VARIABLE, value)


def _is_word_in_settings(match: re.Match[str], name: str, lead: str) -> bool:
    """Whether a plain word is a value: at the end of a variable's line, or after = outside a list of arguments."""
    if not match["secret"].isalpha():
        return False
    following = match.string[match.end() : match.end() + _LONGEST_NAME]
    if match["sign"] == "=":
        is_argument = lead.rstrip().endswith(("(", ",")) or following.startswith(",")
        return not is_argument and not re.search(_ABOUT_PASSWORDS, match["secret"])
    return name.isupper() and match["secret"].islower() and bool(re.match(r"[ \t]*(?:[#\r\n]|\Z)", following))


def _is_key(value: str, shortest: int) -> bool:
    """A key is made by a program: long, of few kinds of sign, and not of words."""
    value = value.rstrip(".)]}")
    if len(value) < shortest or not re.fullmatch(r"[\w+/=.~%:|-]+", value, re.ASCII) or reads_as_words(value):
        return False
    # A time, an address, or the name of a class.
    if re.fullmatch(r"[\d.:TZ+-]+|\w+://.*|[\w.]+[a-z](?:Key|Token|Secret)", value):
        return False
    numbers = len(re.findall(r"\d+", value))
    is_mixed = numbers > 0 or bool(re.search(r"[a-z][A-Z]", value))
    return is_mixed and (numbers > 1 or not is_mostly_words(value))


def _is_address_password(match: re.Match[str]) -> bool:
    """Not a variable, nor an image's tag before its digest, nor a port before a path."""
    if re.compile(r"sha\d+:").match(match.string, match.end()):
        return False
    is_port = re.match(r"\d{2,5}(?:[,;]|/$|/[\w.-]+/)", match["secret"])
    return not is_port and not is_placeholder(match["secret"])


def _is_header_token(match: re.Match[str]) -> bool:
    return not is_placeholder(match["secret"]) and _is_key(match["secret"], _SHORTEST_KEY)


def _is_name_and_password(match: re.Match[str]) -> bool:
    """Basic authentication is the base64 of name:password."""
    try:
        decoded = base64.b64decode(match["secret"] + "==").decode()
    except (binascii.Error, UnicodeDecodeError):
        return False
    return ":" in decoded[1:] and decoded.rstrip().isprintable()


def _is_option_password(match: re.Match[str]) -> bool:
    return not is_placeholder(match["secret"]) and _is_password(match["secret"], "", False, bool(match["user"]))


SHAPES = (
    Shape(("://",), _WEB_ADDRESS, _is_address_password),
    Shape(("://",), _ADDRESS, _is_address_password),
    # Oracle's addresses have name/password before the @.
    Shape(
        ("jdbc:oracle:",),
        r"""jdbc:oracle:\w{1,10}+ : [\w$\#]{1,100}+ / (?P<secret> [^\s@]{1,300}+ ) @""",
        _is_address_password,
    ),
    Shape(
        ("bearer ", "authorization"),
        r"""(?i: \b bearer | authorization ["']? \ ?[:=]\ ? ["']? (?:bearer|token|bot|api-?key|basic)? ) \ *+ (?<!\w)
            (?P<secret> [\w~+/-]++ (?:\.[\w~+/-]++)*+ =*+ )""",
        _is_header_token,
    ),
    Shape(
        ("basic ", '"auth"'),
        r"""(?: \b (?i:basic) \ ++ | "auth" \ ?:\ ?" ) (?P<secret> [A-Za-z0-9+/]{7,}+ ={0,2} )""",
        _is_name_and_password,
    ),
    Shape(
        ("--pass", "curl ", "login ", "requirepass "),
        r"""(?: --pass(?:word|phrase)? \ | \b requirepass \ | \b login \ [^\s]{1,100}+ \s{1,20}+ password \ ++
              | (?P<user> curl \ [^\n]{0,300}? (?<=\ ) (?:-u|--user) \ ["']? [\w.@-]{1,100}+ : ) )
            ["']? (?P<secret> [^\s"'`]++ )""",
        _is_option_password,
    ),
    Shape(
        ("-token ", "-key ", "-secret "),
        r"""-- (?: (?:api-|auth-|access-)? token | (?:api|access|secret)-key | (?:client-)? secret ) \ ["']?
            (?P<secret> [^\s"'`]++ )""",
        _is_header_token,
    ),
    Shape(
        ("cookie",),
        r"""(?i: cookie: [^\n]{0,300}? (?:session (?:_?id)? | sess_?id | \b sid) ) = (?P<secret> [^\s;"'`]++ )""",
        _is_header_token,
    ),
    Shape(("pass", "pwd", "secret", "token", "key", "auth", "sig=", "signature="), _SETTING, _is_secret_setting),
)
