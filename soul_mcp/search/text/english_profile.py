"""The English wordings of what matters in every conversation. `search/profile/wording.py` applies them.

The patterns are matched against one sentence in lower case, with contractions spelled out and the person called "i"
whether the text said "I", "the user" or a name. They are left uncompiled, as most processes never need them.
"""


def _any(words: str) -> str:
    """A pattern for any one of these words. An underscore stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def _either(opening: list[str], anywhere: list[str]) -> str:
    """A pattern for any of these. For speed, `opening` is tried only where a sentence or a subject starts."""
    at_opening = rf"(?:^|(?=(?:i|we|my|our) ))(?:{'|'.join(opening)})"
    return rf"(?:^|\b)(?:{'|'.join([at_opening, *anywhere])})"


# Who a sentence is about

CONTRACTIONS = {
    "can't": "cannot",
    "won't": "will not",
    "n't": " not",
    "i'm": "i am",
    "i've": "i have",
    "i'd": "i would",
}
# The person may be named beside "the user", as in "Dana (the user)" and "the user, Dana,".
NAMED_USER = r"^\w+(?: \w+)?(?: \((?:the )?user\)|, the user,)|\b(?:the )?user(?: \(\w+(?: \w+)?\)|, \w+,)"
# What follows such an opening is the person's own statement.
REPORTED = r"^i (?:corrected me|clarified|explained|stressed|insisted|said|says|told me|reminded me)(?::| that) "
THE_PERSON = r"\b(?:the |this )?user\b(?!s)|^(?:he|she|they)\b"
THE_PERSONS = r"\b(?:the )?user's\b|^(?:his|her|their)\b"
SURELY_ENGLISH = r"\b(?:the|and|with|from|at|my|this|that|it|are|were|about|for|has|have|not|when|you|our)\b"
PERSON_LABELS = frozenset({"user", "human", "me", "q"})
# This pattern looks at capitals. It finds a name that opens a sentence, as in "Dana prefers tea".
OPENING_NAME = (
    r"(?!(?:The|This|That|It|There|User|Dad|Mum|Mom|Grandma|Grandpa|Dr|Mr|Mrs|Ms|Home|English|He|She|They|My|Our|Name"
    r"|Timezone|Birthday|Employer|Nickname|Surname|Occupation|Nationality|Hometown|Job|Who|What|\w+ly|Always"
    r"|Never|Also|Now|Still)\b)"
    r"([A-Z][a-zà-ÿ]+)(?: [A-Z][\w-]+)?(?:'s(?= (?:pronouns|time ?zone|favou?rite))"
    r"|(?= (?:\w+ly |now |only |always |never )?"
    + _any("is has prefers lives works likes dislikes hates loves wants speaks avoids does cannot can't doesn't goes")
    + r"\b))"
)
# This pattern looks at capitals too.
OWN_NAME = (
    r"(?i:\b(?:my name is|user's name is|user is (?:called|named)|call me|goes by|go by)|^\W*name:"
    r"|\b(?:I am|I'm|user is)) ([A-Z][a-zà-ÿ]+)(?: ([A-Z][\w-]+))?"
)

_ADVERB = _any(r"\w+ly also now still just much do does very only always generally kind_of")
# The person as a sentence's subject. A terse note leaves the subject out.
_I = rf"(?:^(?:(?:i|we) )?|\b(?:i|we) )(?:{_ADVERB} ){{0,2}}"
_I_AM = rf"(?:^|\b(?:i|we) )(?:(?:am|is|are|(?:have|has) been|became|went|turned) )?(?:{_ADVERB} ){{0,2}}"
_MY = r"(?:^|\b(?:my|our) )"
_FAMILY = _any(
    "wife husband partner spouse girlfriend boyfriend fianc[eé]e? sons? daughters? kids? child children twins baby"
    " toddler boys girls"
)
_NUMBER = _any(r"an? one two three four five six \d+")

# What a sentence says

_CONDITION = _any(
    r"diabet\w+ c[o]?eliac asthma\w* epilep\w+ adhd autis\w+ dyslexi\w+ dyspraxi\w+ dyscalculi\w+ colou?r[-_]?blind\w*"
    r" blind deaf hard_of_hearing low_vision visually_impaired hearing_(?:aids?|loss) wheelchair screen_reader pregnant"
    r" breastfeeding migraines hypertension high_(?:blood_pressure|cholesterol) \w*arthritis crohn\S* ibs ptsd ocd"
    r" bipolar"
    r" \w*thyroid\w* pacemaker chronic \w+_(?:disease|disorder|syndrome|condition) rsi tinnitus insulin warfarin"
    r" blood_thinners? antidepressants epi-?pen \w+phobi[ac] sober in_recovery recovering_\w+ sleep_apno?ea gout"
    r" anxiety depression immunocompromised bad_(?:knee|back|hip)s? (?:motion|sea|car)_?sick\w*"
)
_DIET = _any(
    r"vegan vegetarian pesc[ae]tarian kosher halal teetotal\w* keto plant-based (?:gluten|dairy|nut|lactose)[-_]free"
)
_ENDS_HERE = (
    r"\b(?=$|[,.;:(]| (?:and|since|so|for|but|now|as|because|with|to|user|diet|due|who|in (?:one|the))\b| [-–—(])"
)
_I_OR_FAMILY = rf"(?:{_I}|{_MY}(?:\w+ )?{_FAMILY}(?:,? \w+,?)? )"
HEALTH = _either(
    opening=[
        rf"{_I_OR_FAMILY}(?:have|has|got|developed) (?:[\w-]+ ){{0,4}}(?:allerg(?:y|ies)|intolerance|sensitivity)\b",
        rf"^(?:[\w-]+ ){{0,3}}(?:allerg(?:y|ies)|intolerance){_ENDS_HERE}",
        rf"my (?:[\w'-]+ ){{0,3}}(?:allerg(?:y|ies)|intolerance|medication|{_CONDITION})\b",
        rf"{_I_OR_FAMILY}(?:am|is|have|has|suffers? from|lives? with|uses?|wears?|takes?|carr(?:y|ies)|gets?"
        r"|rel(?:y|ies) on"
        rf"|on|(?:was |were |been )?diagnosed with) (?:[\w-]+ ){{0,3}}{_CONDITION}\b",
        rf"^(?:(?:type|severe|mild|red-green|\d) ){{0,2}}{_CONDITION}{_ENDS_HERE}",
        rf"(?:{_I_AM}|{_MY}{_FAMILY} (?:is|are) )(?:an? )?(?:strict )?{_DIET}{_ENDS_HERE}",
        rf"{_I}(?:eats?|keeps?|follows?|(?:am|is) (?:on|committed to)"
        rf"|(?:sticks?|adheres?) to) (?:[\w-]+ ){{0,4}}(?:{_DIET}|diet)\b",
        rf"{_I_OR_FAMILY}(?:(?:cannot|(?:do|does|must) not|never|no longer) (?:eats?|drinks?|consumes?|digest)|eats? no"
        r"|reacts? badly)\b",
        rf"{_I}(?:cannot (?:have|take)|no) (?:any )?(?:gluten|lactose|dairy|pork|meat|alcohol|nuts|caffeine|sugar"
        r"|\w+(?:ine?|fen|cillin))\b",
        rf"{_I}takes? .*\b(?:\d+ ?mc?g|medication|tablets|pills|daily|for my)\b",
        r"^(?:diet\w*|health|medical|medications?|conditions?|blood type|accessibility)\b[\w ]{0,14}:",
    ],
    anywhere=[r"allergic\b|severe reaction|anaphyla|intolerant\b|for (?:medical|health) reasons"],
)

_PROFESSION = _any(
    r"\w*(?:engineer|developer|designer|manager|scientist|analyst|teacher|ologist|therapist|ician|architect|writer)"
    r" dev programmer nurse doctor surgeon dentist vet pharmacist midwife lawyer solicitor attorney paralegal"
    r" accountant"
    r" professor lecturer student undergrad\w* postdoc candidate researcher journalist editor translator artist"
    r" illustrator photographer chef baker farmer pilot driver plumber carpenter mechanic librarian consultant"
    r" freelancer contractor (?:co-?)?founder owner director ceo cto cfo sre lead officer administrator recruiter"
    r" maintainer firefighter beginner novice expert parent mother father mum mom dad widow\w* retiree citizen speaker"
    r" carer caregiver"
)
_FAITH_OR_STATE = _any(
    r"muslim jewish christian catholic hindu buddhist sikh atheist married divorced widowed single engaged retired"
    r" self-employed unemployed left-handed non-?binary trans\w* gay lesbian bisexual queer bilingual"
)
IDENTITY = _either(
    opening=[
        rf"{_MY}(?:(?:full|first|last|preferred|current|day) )?(?:name|nickname|surname|pronouns|birthday|date of birth"
        r"|employer"
        r"|job|job title|occupation|profession|time ?zone|nationality|(?:native|first) language|mother tongue"
        r"|home ?town|home)"
        r"(?: is\b(?! (?:\w+ing|done|so|too|not)\b)| are\b|:)",
        r"my (?:role|title|city|address|background) is\b|my (?:first|second|native) language\b|my mother tongue",
        r"^(?:role|work|company|location|city|age|languages?|family|partner|spouse|kids|children|tz|born):",
        rf"{_I}(?:go(?:es)? by|(?:am|is) (?:called|named))\b",
        rf"{_I}(?:lives?|resides?|(?:(?:am|is|are) )?living) (?:in|near|on|at|with|alone|outside)\b",
        rf"{_I_AM}(?:based (?:in|out of)|originally from|fluent in|employed (?:at|by|as)|married to"
        r"|(?:was )?born (?:in|on|\d+))\b",
        r"i (?:am|is) (?:from \w+|new to \w+|\d\d\b(?! ?(?:%|min|days|hours|pages|km)))",
        rf"{_I}works? (?:[\w-]+ )?(?:at|as|for|in|remotely|from home|nights|night shifts|part[- ]time)\b",
        rf"{_I}(?:speaks?|teach(?:es)?|stud(?:y|ies)) \w+",
        rf"{_I}(?:runs?|owns?|leads?|manages?|heads?) (?:an?|the|my own) (?:[\w-]+ ){{0,3}}"
        r"(?:business|company|team|shop|studio|agency|bakery|firm|startup|practice|farm|department|restaurant)\b",
        rf"(?:i|we) (?:am|is|are|(?:have|has) been) (?:(?!(?:at|with|to|in|\w+ing) )[\w-]+,? ){{0,2}}?"
        rf"(?:an?|the) (?:[\w+#/-]+ ){{0,4}}{_PROFESSION}\b",
        rf"^(?:is )?(?:an? )?(?:[\w+#/-]+ ){{0,2}}{_PROFESSION} (?:at|of \w+$|by trade|with \d+ years|living in)\b",
        rf"{_I_AM}(?:an? )?(?:practi[sc]ing |observant )?{_FAITH_OR_STATE}{_ENDS_HERE}",
        rf"{_I}(?:have|has) {_NUMBER} (?:[\w-]+ ){{0,2}}(?:{_FAMILY}|dogs?|cats?)\b",
        rf"{_I}(?:have |has )?\w+\+? years(?: of|') (?:\w+ ){{0,2}}experience",
        rf"{_MY}{_FAMILY}(?:'s name is\b| (?:is|are) (?:called|named)\b| is \w+(?<!ing)(?<!ed)(?:$|,| and\b)"
        r"|, \w+, is\b)",
    ],
    anywhere=[
        r"(?:call|address|refer to) (?:me|i)\b(?! (?:back|at|on|when|if|about|later))|to be called\b",
        r"(?:she/her|he/him|they/them|she/they|he/they)\b|native \w+ speaker\b|for a living\b",
    ],
)
# These changes lead to a new identity, so they count although they are events. The pattern looks at capitals.
NEW_IDENTITY = (
    r"(?:^|\b(?:I|[Ww]e|[Uu]ser)(?:'ve| have| has)? )(?:just |recently )?(?i:(?:moved|relocated) (?:back |from \w+ )?to"
    r"|(?:started|got|took|accepted) (?:a new job|a job|working|work)(?: as [\w ]+?)? (?:at|with|for)"
    r"|joined(?= \w+ as)) (?:the )?[A-Z]"
)

_INSTRUCTION = _any(
    r"use write answer reply respond speak explain keep give show ask check confirm format put run include add prefer"
    r" be talk spell quote cite skip stick default indent name sign commit squash wrap convert assume treat warn tell"
    r" say"
    r" point flag get make start end leave"
)
_MANNER = _any(
    r"answers? repl(?:y|ies) responses? explanations? summaries emojis? tone units metric celsius english spelling"
    r" comments commits commit_messages examples bullet jargon dates prices concise brief short direct blunt"
    r" disclaimers caveats preamble diffs feedback type_hints docstrings semicolons quotes tabs indentation"
)
RULE = _either(
    opening=[
        r"^(?:[\w ]{1,30}: )?(?:please |you (?:should|must) )?(?:do not|must not|avoid|stop \w+ing|only use|no more)\b"
        r"(?! (?:forget|let me|know|worry|think|remember|have|need|get|see|feel|like|want)\b)",
        r"^(?:all|every|each|any|new) .{1,50} (?:must|should|needs?|requires?|ha(?:s|ve) to)\b",
        rf"^(?:please )?{_INSTRUCTION} .*\b(?:not|never|instead of|rather than|only|unless|whenever|when|always"
        r"|prior to"
        rf"|before (?:\w+ing|you|every|any)|(?:for|in|on|after) (?:all|every|any)|everywhere|{_MANNER})\b",
        r"^(?:please )?(?:(?:reply|respond|answer|speak|talk) (?:in|to me|with)|stick to|default to"
        r"|use (?!the |th[ia][st] |my |an? )\S+)",
        rf"^(?:when|whenever|if|before|after|in|for) [^,]{{1,70}}, (?:please )?(?:do not|{_INSTRUCTION})\b",
        rf"{_I}(?:(?:do|does) not )?(?:wants?|expects?|needs?|likes?|asked for|asks for"
        r"|would like) (?:(?:you|me|the assistant|the agent) (?:to|not)"
        rf"|to be (?:asked|told|addressed)|(?:[\w-]+ ){{0,3}}(?:{_MANNER}|every|rather than))\b",
        rf"^no (?:[\w-]+ ){{0,2}}(?:{_MANNER}|ever|please|meetings|calls)\b"
        r"|^(?:rule|convention|policy|style|standing \w+):",
        rf"^{_MANNER} (?:should|must|follow|use)\b",
    ],
    anywhere=[
        r"(?:asked|told|said|requested) (?:me |that i |i |you )?(?:to |should )?(?:stop|not|avoid|only)\b"
        r"|is never to\b",
        r"(?:^|(?<=[:;,] )|(?:to|you|should|must|please|and|but) )(?:always"
        r"|never)\b(?! (?:mind|\w+[^e]ed|\w{3,}ing|been|seen|had"
        r"|got|thought|heard|knew|made|went|did|was|an?|good|great|nice|too|again)\b)",
        r"from now on|going forward|from here on|as a rule|under no circumstances|at all times|no exceptions",
        r"(?:must|should) (?:not|never|always|only)\b"
        r"|(?:is|are) (?:forbidden|banned|not allowed|mandatory|off[- ]limits)\b",
        r"(?<!it )(?<!that )(?<!there )must (?:be \w+(?:ed|en|er than)|be (?:under|in|at)|use|pass|go through"
        r"|include)\b",
    ],
)

# What follows a verb of liking when it is a passing remark, as in "I love that idea".
_REMARK = (
    r"(?! (?:that|this|it|these|those|how|what|your?|them|their|the (?:idea|sound|way|look)|to (?:know|think|hear))\b)"
)
PREFERENCE = _either(
    opening=[
        rf"{_I}(?:would (?:\w+ )?)?(?:prefers?|rather|favou?rs?|dislikes?|hates?|detests?|despises?|loathes?|avoids?"
        r"|refuses?|insists?"
        r"|boycotts?|steers? clear|(?:stays?|keeps?) away|sticks? to|values?|tends? to (?:choose|avoid|prefer)"
        r"|learns? best"
        rf"|cannot (?:stand|bear|handle|tolerate|abide))\b{_REMARK}",
        rf"{_I}(?:(?:do|does|will) not|never) (?:\w+ly |ever )?(?:likes?|enjoys?|uses?|buys?|drives?|fly|flies"
        r"|watch(?:es)?|wears?"
        r"|smokes?|care for|owns?|supports?|read|listen|play|travel|trust|believe in"
        rf"|work (?:on \w+days|weekends))\b{_REMARK}",
        r"(?:i|we) (?:will )?(?:only|always|never|exclusively|strictly) "
        rf"(?!\w+ed\b|(?:had|got|have|thought|knew|said|saw|went|was|need|feel|find|really|quite)\b)\w+\b{_REMARK}",
        rf"{_I}(?:gets?|am|is) (?:\w+ )?(?:annoyed|irritated|frustrated|put off) (?:when|by)\b"
        r"|\b(?:annoys|irritates|frustrates) (?:me|i)\b",
        r"i finds? .*\b(?:and|so i) (?:prefer|avoid|will not|would rather)\b",
        r"^(?:only|exclusively) \w+s\b|^(?:prefer(?:ence|red)s?|dislikes|likes)\b[\w ]{0,20}:|my preferred\b",
        rf"{_I}(?:have|has) (?:an? )?(?:\w+ ){{0,2}}(?:aversion|preference|dislike|distaste|fear|phobia|no interest)\b",
        rf"{_I_AM}(?:not (?:an? )?(?:\w+ )?(?:fan|interested|keen|comfortable|fond)|averse|opposed|against"
        r"|(?:afraid|terrified|scared) of"
        r"|(?:un)?comfortable (?:with|in|around))\b",
    ],
    anywhere=[],
)
LIKING = _either(
    opening=[
        rf"(?:i (?:{_ADVERB} ){{0,2}}(?:like|love|enjoy|adore)s?|^(?:likes|loves|enjoys|adores))\b(?! the\b){_REMARK}",
        rf"{_MY}favou?rite [\w ]{{1,25}}(?: is\b| are\b|:)|{_I_AM}an? (?:big|huge|avid|keen|lifelong) (?:\w+ )?fan\b",
    ],
    anywhere=[],
)

# What keeps a sentence out

_DAY = _any("monday tuesday wednesday thursday friday saturday sunday")
_MONTH = _any("january february march april may june july august september october november december")
PASSING = _either(
    anywhere=[
        r"\b(?:today|tonight|tomorrow|yesterday|for now|right now|at the moment|this time|for the time being"
        r"|temporar\w+|ago)\b",
        rf"\b(?:this|last|next) (?:{_DAY}|morning|afternoon|evening|night|week|weekend|month|sprint|quarter|summer"
        r"|winter|trip|year)\b",
        rf"\b(?:until|till|by|before) (?:the end|{_DAY}|{_MONTH}|the \w+ is)\b|\bfor (?:this|that) \w+",
        r"\b(?:used to|thinking (?:of|about)|considering|might|wish|hopes? to|resolution|if i were)\b",
    ],
    opening=[r"^(?:todo|to do|reminder|idea|bug|error|goal|task|quote|fixed|draft)\b"],
)
# With no cue in it, a sentence that opens like this tells of an event or a thing, whatever it is about.
EVENT_OR_THING = (
    r"^(?:(?:i|we) )?(?:just |finally |\w+ly )?(?!retired|married|based|divorced)(?:\w{2,}[^e]ed|was|were|had|got|went"
    r"|made|took|saw|bought|read|did|left|will)\b"
    r"|^(?:the|an?|this|that|it|there)\b(?!.*\b(?:i|me|my)\b)"
)
# A rule or a taste of one of these is not the person's.
SOMEONE_ELSES = (
    r"^(?:(?:my|our|the|an?) )?(?:\w+'s )?(?:\w+ )?"
    + _any(
        "brother sister mother mum mom father dad friend boss manager colleague coworker neighbou?r cousin aunt uncle"
        r" grand\w+ client customer landlord character guest intern teammate"
    )
    + r"(?:'s| of mine)? (?:\w+ )?(?:is|has|\w+s|said|cannot)\b"
)
# A hand-written list under such a heading belongs whole.
PROFILE_HEADING = (
    r"\b(?:about (?:me|the user|you)|who i am|preferences|prefs|rules|conventions|profile|identity"
    r"|personal(?: info\w*)?$"
    r"|allergies|health|diet\w*|likes|dislikes|always|never|communication|working style|(?:key |basic )facts|bio)\b"
    r"|^(?:the )?(?:user|me)$"
)

# A question that has only these words asks for all that is known of the person, if it has one of the second set.
GENERAL_QUESTION_WORDS = frozenset(
    """
    what what's who whats do does did have has is are am you i me my myself the user user's person about know known
    remember recall tell learned learnt stored saved got so far everything anything all things facts information info
    details personal profile preferences background identity memories memory on of and can could please summarize
    summarise describe show list give a summary already really actually now hey else
    """.split()  # noqa: SIM905
)
PERSON_WORDS = frozenset({"i", "me", "my", "myself", "user", "user's"})

# Two statements that differ only in these words say the same.
FILLER_WORDS = frozenset(
    """
    i i'm i've me my we our user user's the a an am is are has have to please always really note remember reminder
    rule important that this in here repo repository project codebase
    """.split()  # noqa: SIM905
)
