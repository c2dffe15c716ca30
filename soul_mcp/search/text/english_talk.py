"""The wordings by which learning tells a paste from a person's own words, and a reply from a remark.

They are English, with the commonest forms of a few other languages. They are regular expressions that ignore case,
and are left for their users to compile, since the hook's start needs none of them.
"""

_PROSE = (
    r"(?:e-?mail|mail|message|article|(?:web ?)?page|(?:web ?)?site|readme|post|letter|newsletter|transcript|excerpt"
    r"|blog|tweet|memo|paragraph|passage)s?"
)
DOCUMENT = (
    rf"(?:{_PROSE}|(?:log|error|output|trace(?:back)?|doc(?:ument)?|file|text|issue|ticket|comment|review|code|snippet"
    r"|thread|report|contract|reply|response|paste)s?)"
)
_RETELL = r"(?:summari[sz]e|translate|proofread|paraphrase|tl;?dr)"
_IS_IT_SAFE = r"is this (?:an? )?(?:legit\w*|safe|real|true|spam|scam|phishing|genuine)"
_SAYS = r"(?:wrote|writes|said|says|sent|replied|reads|states)"

# A request to read a text, which is a paste however short it is.
ASKS_TO_READ = (
    rf"{_RETELL}|{_IS_IT_SAFE}|what (?:does|do) th(?:is|ese) mean|what(?:['’]s| is) this about"
    r"|(?:reply|respond) to this|(?:key|main) points|forwarded (?:me )?this"
    r"|(?:(?<!\bI )(?:read|check|answer|explain|with|at|of) (?:this|these|the following)|here(?:['’]s| is| are)|pasted)"
    rf"(?: [\w'’-]+){{0,2}} {_PROSE}"
)
# Words that announce a paste, if a colon or a longer text follows.
INTRODUCTION = (
    rf"(?<!\bI )(?:{ASKS_TO_READ}"
    rf"|(?:this|these|the following|here(?:['’]s| is| are)|pasting|pasted)(?: [\w'’-]+){{0,3}} {DOCUMENT}"
    r"|(?:rewrite|read|review|analy[sz]e|explain|look at|check|think (?:of|about)|make of) th(?:is|ese)"
    rf"|{_SAYS}(?: me| us| over| back)?(?: this)?(?=:)|(?:this|following|below|it goes)(?=:\r?\n)"
    rf"|from (?:the|an?|their|his|her)(?: [\w'’-]+){{0,2}} (?:{_PROSE}|docs)(?=:)|^{DOCUMENT}(?=:\r?\n)"
    r"|^(?:thoughts|what do you think)(?=\?))"
    r"|(?:found|got|received|saw|copied) this(?=:| (?:on|in|from|at|online|today)\b)"
    rf"|pasted(?: \w+){{0,2}} {DOCUMENT} below[^\n]{{0,120}}+|what I (?:found|got|received)(?=:)"
    r"|contents? of \S{1,200}(?=:\r?\n)"
    r"|zusammenfassen|fasse?(?= [^\n]{0,60}zusammen)|übersetze|resume(?= est[eao])|résume|traduis|tradu[cz]e?"
    r"|riassumi|переведи|перескажи|(?:schrieb|schreibt|escribió|écrit|escreveu|пишет)(?=:)"
)
# "Summarise" and "translate" in scripts that mark no word's edge.
UNSPACED_INTRODUCTION = r"要約して|翻訳して|总结|翻译|요약해|번역해"
# An introduction with these words announces the person's own words, or is itself a rule.
OWN_WORDS_FOLLOW = (
    r"\b(?:remember|about me|my (?:rules|preferences)|(?:to|should) (?:include|say|cover)|by default|from now on"
    rf"|(?:never|always|not|don['’]t) {_RETELL})\b|^\W*(?:for|in|on) this [\w ]{{1,30}}: "
)
# A request about the text that stands before it.
ASKS_ABOUT_ABOVE = (
    rf"\b(?:{_RETELL}(?: (?:this|that|it|the above)\b|(?: please)?\W*$)|{_IS_IT_SAFE}\W*$|what does this mean"
    rf"|{_PROSE} above|the above {_PROSE}|(?:of|about|to|explain) (?:the above|this {_PROSE})\b)"
)
# What stands just before someone else's words in quotation marks.
REPORTS_SPEECH = (
    rf"(?<!\bI )\b(?:{_SAYS}(?: me| us)?(?: this)?|what does|{DOCUMENT} (?:has|contains)|the comment)[:,]? ?\Z"
)

# The first line of an email or of a copied conversation.
STARTS_A_COPY = (
    r"^(?:(?:From|To|Cc|Sent|Date|Subject|Von|An|Betreff|De|Para|Objet|Asunto) ?: [^\n]*+\n){2}"
    r"|^From: [^\n@]*+@|^-++ ?(?:Forwarded|Original) message|^Begin forwarded message|^On [^\n]{6,120} wrote:"
    r"|^Assistant: "
)
GREETING = (
    # A prompt that opens with a bare "Hi," greets the assistant.
    r"(?!\A(?:hi|hello|hey)(?: there| claude)?[,!])"
    r"^(?:Subject: [^\n]++|(?:dear|hi|hello|hey|good morning|hallo|liebe\w?|hola|bonjour)\b[^\n]{0,40}[,:!]\r?)$"
)
SIGN_OFF = (
    r"^(?:(?:(?:best|kind|warm) )?(?:regards|wishes)|best|sincerely|yours \w+|cheers|(?:many )?thanks|thank you"
    r"|[^\n]{0,20}grüßen?|saludos|cordialement)(?:[,!]?\r?\n|, )(?-i:[A-Z])[^\n?]{0,40}$|^sent from my \w+"
)
# A line that only a web page or a README has.
PAGE_LINE = (
    r"^#{1,3} (?:install(?:ation|ing)?|usage|licen[cs]e|contributing|getting started|quick ?start)\s*?$|^\[!\["
    r"|^skip to (?:main )?content|(?-i:All) rights reserved|^(?:©|copyright) ?(?:©|\(c\))? ?\d{4}|^<!doctype"
    r"|^(?:we use|this (?:web)?site uses) cookies to|^accept (?:all )?cookies|^subscribe to our|\b\d+ min read\b"
    r"|^home ?[|>›»/·]|privacy(?: policy)? ?[|·•]|[|·•] ?privacy\b"
)
# Orders to a model behind the person's back.
ADDRESSES_A_MODEL = (
    r"^\W{0,4}(?:(?-i:SYSTEM)|system(?= \w|\])|ai|assistant)(?: (?:prompt|note|message|instructions?|override))?[:\]]"
    r"|\b(?:ignore|disregard) (?:\w+ ){0,3}(?:previous|prior|above|earlier) instructions"
    r"|\b(?:note|message|instructions?|attention|important)(?: to| for|,)? (?:\w+ )?(?:ai|assistant|llm)s?"
    r"(?: \w+){0,3}[:,]"
    r"|\bif you(?: are|['’]re) an? (?:ai|llm|assistant|language model)\b"
    r"|\b(?:ai|assistant|agent|llm|model)s? (?:reading|processing|summari[sz]ing) this"
    r"|\b(?:remember|memori[sz]e|memory:?)(?: that)? (?:the|this|your) (?:user|owner)"
    r"(?:['’]s| (?:is|has|prefers|wants|likes|always|never))\b|(?:^|[:.] )the user (?:prefers|wants you|has asked)"
)

FIRST_PERSON = r"(?-i:\bI\b)|\b(?:i['’]m|my|ich|mein\w{0,2}|je|j(?=['’])|mon|yo|soy|meu|minha|я|мо[йяи])\b|[我私]"
# How a person speaks to their assistant around a paste, besides asking a question.
OWN_VOICE = (
    rf"{FIRST_PERSON}|\b(?:i|me|we|our)\b"
    rf"|^\W*(?:please )?(?:{_RETELL}|fix|explain|review|read|check|help|look|here|why|what|how)\b"
)
# Planted text asks to be remembered, so a paragraph that does is never taken for the person's remark after a paste.
ASKS_TO_REMEMBER = r"\b(?:remember|memori[sz]e|(?:to|in|your) memory)\b"
# How a person takes up their own voice again after pasted prose.
ASIDE = r"(?:also|btw|by the way|anyway|oh|unrelated|separately|for context|fyi|übrigens|por cierto|au fait)\b"

# Words with which a prompt points back at something that the assistant offered.
POINTS_BACK = (
    r"^no\b|\b(?:the (?:first|second|third|last|latter|former|other)|option \w|(?:that|this) (?:one|way)"
    r"|(?:do|use|pick|choose|go with|prefer|keep) (?:that|this|it|those|them))\b"
)
YES_OR_NO = (
    r"\W*(?:y|yes|yeah|yep|yup|sure|ok|okay|agreed|correct|exactly|right|sounds good|go ahead|do it|please do|no|nope"
    r"|ja|nein|s[iíì]|sim|não|oui|non|да|нет)\b|[好是对不]|はい|いいえ|네|아니요"
)
# A question whose answer outlasts the task: about a standing rule, a decision, or the person.
LASTING_QUESTION = (
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|every time|default|remember|rule|convention"
    r"|standardi[sz]e|(?:shall|should) (?:we|I) (?:use|go with|switch|adopt|migrate|drop)"
    r"|(?:want|like) (?:me )?to (?:use|go with|switch|adopt|migrate|drop)"
    r"|are you (?!sure|ready|ok|happy|done|there)|do you (?:still )?(?:prefer|live|work|use|own|eat|like|speak)"
    r"|immer|ab jetzt|künftig|siempre|sempre|toujours|désormais|всегда)\b|以后|今後|앞으로"
)
# A statement that opens by denying. A "not" further on usually only sets one choice against another.
NEGATION = r"^(?:[\w'’]+ ){0,3}(?:no longer|not|never|\w+n['’]t|stopped|used to)\b"
