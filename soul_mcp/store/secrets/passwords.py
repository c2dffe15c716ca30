"""Passwords as people type them: in a sentence, in SQL, or on a command line."""

import re

from soul_mcp.store.secrets.values import Shape, is_placeholder

# The word for a password in the languages that are most used with it.
_LABELS = (
    *("password", "passphrase", "passcode", "passwort", "kennwort", "wachtwoord", "lösenord", "passord", "adgangskode"),
    *("salasana", "mot de passe", "contraseña", "contrasena", "senha", "palavra-passe", "hasło", "haslo", "heslo"),
    *("jelszó", "parola", "şifre", "kata sandi", "mật khẩu", "пароль", "парола", "κωδικός", "סיסמה", "كلمة المرور"),
    *("पासवर्ड", "รหัสผ่าน", "密码", "密碼", "パスワード", "비밀번호", "pw", "mdp"),
)
_QUOTES = "\"'`“”„‘’«»「」"
# A value in quotes may hold spaces. Any other ends with the ASCII, since some scripts put no space after it, and
# leaves the punctuation that follows it.
_VALUE = rf"""
    (?P<quote> [{_QUOTES}] )?
    (?P<secret> (?(quote) [^{_QUOTES}\n]{{1,100}}+ (?=[{_QUOTES}]) | (?> [!#-&(-_a-~]{{1,100}} (?<![.,;:?)]) ) ) )
"""
# What says that the value comes next.
_IS = r"""[:：是为為は은는—–→] | = \ | -> | \ - \ | [ '] (?: is | was | be | to | now | still
    | ist | lautet | war | auf | est | es | era | é | è | är | er | on | je | jest | este
    | adalah | là | это | είναι | היא | هي ) \ """
# What says whose password it is. After any other word, as in "the password policy is", it is not about one.
_WHOSE = (
    "for|of|on|in|at|from|will|für|vom|von|zum|du|de|des|pour|del|para|da|do|di|della|voor|van|dla|för|untuk|wifi|c"
)
# "The password for the old router is …". Many languages give the label an ending.
_SENTENCE = rf"""
    (?: (?<![A-Za-z0-9_./]) (?<!--) | (?![ -~]) ) (?iu: {"|".join(map(re.escape, _LABELS))} )
    (?: m | si | ni | et | 's )?
    (?! [A-Za-z0-9_@] | (?!{_IS}) \ (?! (?i:{_WHOSE}) [ '] ) [A-Za-z]++ [ :] )
    (?: (?P<between> (?: [^\n.!?;。=(){{}}\[\]<>] | \.(?=\w) ){{0,50}}? (?:{_IS}) ) | (?<![A-Za-z]) | \  ) [ *]{{0,5}}+
    (?= [{_QUOTES}] | [!-~]{{0,40}}? [\d@\#$%^&] | [!-~]{{1,40}}? [!*]\w ) {_VALUE}
"""
# A size, a standard, a ticket, an address, a file or an expression.
_NO_PASSWORD = r"""(?x) \d+[+-]?(?:[a-z]{1,2}|(?:char|digit|bit|byte|day|hour|min|week|month|year)\w*)?$ (?<!\d{6})
    | v?\d+[.:/-]\d | [A-Za-z]+-?\d+-[a-z]+ed$ | (?:AES|UTF|ISO|RFC|RSA|PKCS|[Bb]ase|utf|OAuth|HTTP|TLS|SSH|WPA)[-\#]?\d
    | [A-Z]{2,}-\d+$ | [\w.+-]+@[\w-]+\.[\w.]+$ | .*:// | [~./\#*:&@%-] | [\w./-]+\.[a-z]{1,4}$ | [\w.]+[(\[=<]
    | .*\$\w+\$ | .*[{\\]"""
_VERB_CHARS = 40
_SHORTEST_WORD = 6
_SHORTEST_ARGUMENT = 3

# The other arguments of the same command.
_REST = r"(?: [^\n|;&]{0,300}? \ )?"
# For each program, what stands between its name and the password.
_PROGRAMS = {
    "sqlcmd bcp isql zip unzip mosquitto_pub mosquitto_sub ipmitool": rf"{_REST} -P \ ++",
    "mongo mongosh mongodump mongorestore": rf"{_REST} -p \ ++",
    "docker podman az oc helm": rf"(?:registry\ )? login \ {_REST} -p \ ++",
    "mysql mysqldump mysqladmin mariadb 7z 7za rar unrar": rf"{_REST} -p",
    "sshpass": r"-p \ ?",
    "redis-cli": rf"{_REST} -a \ ++",
    "ldapsearch ldapadd ldapmodify ldapwhoami": rf"{_REST} -w \ ++",
    "ssh-keygen": rf"{_REST} -[NP] \ ++",
    "openssl": rf"{_REST} (?: pass: | -k \ ++ )",
    "keytool jarsigner": rf"{_REST} -(?:store|key)pass \ ++",
    "htpasswd": r"(?= (?:-\w++\ )* -\w*b ) (?: (?= (?:-\w++\ )* -\w*n ) (?:-\w++\ )++ | (?:-\w++\ )++ \S++ \ ) \S++ \ ",
    "smbclient": rf"{_REST} -U \ ? [\w.\\/-]{{1,100}}+ %",
    "sqlplus": r"(?:-\w++\ )* \w{1,100}+ / (?= [^\s@]{1,100}+ (?:\ |$) )",
    "wpa_passphrase": r"""(?: "[^"\n]{1,64}+" | \S++ ) \ ++""",
    "nmcli": rf"{_REST} (?: password | wifi-sec\.psk ) \ ++",
    "net": r"user \ \S{1,100}+ \ ++ (?= \S{1,100}+ (?:\ /|[\r\n]|$) )",
    "ConvertTo-SecureString": r"""(?:-String\ )? (?=["'])""",
    "rabbitmqctl": r"(?:add_user|change_password) \ \S++ \ ",
    "sudo": rf"(?= {_REST} -\w*S ) {_REST} <<< \ *+",
}
# A password that is echoed into a program which reads one, as in `echo … | sudo -S`.
_PIPED = rf"""
    \b (?:echo|printf) \ (?: -[ne]++ \ | '%s(?:\\n)?' \ )?
    (?: ["']? [\w.-]{{1,60}}+ : (?= [^\n|]{{1,100}}+ \| \ *+ (?:sudo\ )? chpasswd ) | ["'] )?
    (?P<secret> [^\n|"']{{1,100}}? ) (?:\\n)? ["']? \ *+ \| \ *+
    (?: sudo \ (?:-\w++\ )*? -\w*S | (?:sudo\ )? (?:chpasswd|kinit)
      | {_REST} --(?:password-stdin|stdin\b(?<=passwd\ --stdin)) )
"""
# CREATE USER … IDENTIFIED BY, and what other databases have in its place.
_SQL = r"""
    (?i: \b (?:create|alter|grant) \ [^;]{1,200}? \b identified \ (?:with\ \w++\ )? by \ (?= ["'] | \S{1,100}; )
       | \b (?:user|role|login) \ [^\n;]{1,100}? \b password \ (?=')
       | \b set \ password \ (?:for\ \S{1,100}+\ )? = \ ? (?:password\()? (?=')
       | \b password \ ?=\ ? N(?=') )
    ["']? (?P<secret> (?<=') [^'\n]{1,200}+ | [^\s"';]{1,200}+ )
"""
# As in auth=("ana", "…") and in "user: ana pass: …".
_NAME_AND_PASSWORD = r"""[Aa]uth =? \( ["'][^"'\n]{1,100}+["'] ,\ ? ["'] (?P<secret> [^"'\n]{1,100}+ )"""
_AFTER_USER = rf"(?i: \b (?:user|login) [^\n]{{1,60}}? \ pass: ) \ *+ (?P<between>) {_VALUE}"


def _is_told(match: re.Match[str]) -> bool:
    """Any word can follow "the password is", so only one in quotes or with a digit or a sign is taken for it."""
    value = match["secret"]
    if not _is_argument(match) or re.match(_NO_PASSWORD, value):
        return False
    # "Change the password to …" names one, and "send the password to …" does not.
    before = match.string[max(match.start() - _VERB_CHARS, 0) : match.start()]
    if (match["between"] or "").endswith(" to ") and not re.search(r"(?i)chang|set|updat|rotat", before + match[0]):
        return False
    if re.search(r"[\d@#$%^&*!]", value.rstrip("!*")) and len(value) >= _SHORTEST_WORD:
        return " " not in value and bool(re.search(r"[A-Za-z]|\d{6}", value))
    ends_clause = not re.compile(r". ?\w").match(match.string, match.end())
    is_plain_quote = ends_clause and match["quote"] not in (None, "`") and (match["between"] or "").endswith(" is ")
    return is_plain_quote and len(value) >= _SHORTEST_WORD and bool(re.fullmatch(r"[a-z-]+", value))


def _is_argument(match: re.Match[str]) -> bool:
    """Where only a password can stand, anything is one but a variable, a blank to fill in, or the next option."""
    value = match["secret"]
    is_reference = re.match(r"[-/$]|\\\"|(?:my|new|the|some)?[_-]?(?:pass(?:word|wd)?|secret)\W*$", value, re.I)
    return len(value) >= _SHORTEST_ARGUMENT and not is_reference and not is_placeholder(value)


def _program(names: str, before_password: str) -> Shape:
    pattern = rf"(?<![\w-]) (?:{names.replace(' ', '|')}) \ ++ {before_password} {_VALUE}"
    return Shape(tuple(f"{name.lower()} " for name in names.split()), pattern, _is_argument)


SHAPES = (
    Shape(("identified ", "password"), _SQL, _is_argument),
    Shape(("| sudo", "|sudo", "chpasswd", "kinit", "stdin"), _PIPED, _is_argument),
    Shape(("auth",), _NAME_AND_PASSWORD, _is_argument),
    Shape(("pass:",), _AFTER_USER, _is_told),
    *(_program(names, before_password) for names, before_password in _PROGRAMS.items()),
    Shape(_LABELS, _SENTENCE, _is_told),
)
