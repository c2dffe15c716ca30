"""The wordings that the profile's judge takes as evidence. Fitting decides what each is worth, and none is a veto.

They are matched in lower case, after `SPELLINGS`. A word needs no place here if the judge can learn it from its data.
"""


def _any(words: str) -> str:
    """A pattern for any one of these whole words. An underscore stands for a space."""
    return r"\b(?:" + "|".join(words.split()).replace("_", " ") + r")\b"


# A name that opens a statement, as in "Dana prefers tea". This pattern looks at capitals.
NAMED_SUBJECT = (
    r"^(?!(?:The|This|That|It|There|User|Dad|Mum|Mom|Grand\w+|Aunt|Uncle|Dr|Mrs?|Home|English|He|She|They|My|Our|Name"
    r"|Timezone|Birthday|Employer|Job|Who|What|\w{4,}ly|Only|Always|Never|Also|Now|Still)\b)"
    r"([A-Z][a-zà-ÿ]+)(?: [A-Z][\w-]+)?(?= (?:\w+ly |now |always |never )?"
    + _any("is has prefers lives works likes dislikes hates loves wants speaks avoids takes does cannot can't doesn't")
    + ")"
)
SPELLINGS = [
    (r"^(?:[\s>\"“•]|[-*+] |\d{1,3}[.)] )+|\*\*|^(?:user|human|me|q|note|fact|important|remember): +", ""),
    (r"\bcan'?t\b", "cannot"),
    (r"n't\b|(?<=\bdo)nt\b", " not"),
    (r"\b(?:the )?user's\b|^(?:his|her|their)\b", "my"),
    (r"^[\w ]+(?: \((?:the )?user\)|, the user,)|^(?:the )?user\b(?: \([\w ]+\)|, \w+,)?|^(?:he|she|they)\b", "i"),
    (r"\bi(?:'m| is)\b", "i am"),
    (r"\bi(?:'ve| has)\b", "i have"),
]

# The start of a statement up to its verb, if the person is its subject. A terse note leaves the subject out.
_I = r"^(?:(?:i|we|somebody) )?(?:(?:\w+ly|also|now|still|much|only|always|never|no longer|do|does|not|would) ){0,3}"
_FAMILY = _any(r"wife husband partner spouse (?:girl|boy)friend fianc\w+ sons? daughters? kids? child\w* baby toddler")
_OTHERS = _any(
    r"brother sister mother mum mom father dad friend boss manager colleague co-?worker neighbou?r cousin aunt uncle"
    r" grand\w+ clients? customers? landlord character protagonist guests? intern teammate patient reviewer students?"
)
_TASTE = _any(
    r"prefers? (?:dis)?likes? loves? enjoys? adores? hates? detests? loathes? favou?rs? rather avoids? refuses? values?"
    r" cannot_(?:stand|bear)"
)
_MEDICAL = _any(
    r"\w*allerg\w+ intoleran\w+ diabet\w+ asthma\w* c[o]?eliac epilep\w+ adhd autis\w+ dys(?:lex|prax|calc)\w+ rsi ocd"
    r" colou?r[-_]?blind\w* blind deaf sighted impaired hearing wheelchair screen_reader pregnant breastfeeding ptsd"
    r" migraines? hypertension blood cholesterol crohn\S* \w{3,}(?:itis|osis|a?emia|a?emic|pathy|algia|oma) ibs bipolar"
    r" \w*thyroid\w* pacemaker chronic disease disorder syndrome condition diagnosed tinnitus sober apno?ea gout pain"
    r" anxiety depression cancer transplant surgery kidneys? liver heart stroke vertigo eczema disab\w+ seizures?"
    r" \d+_?(?:mg|mcg) medications? meds tablets pills inhaler insulin warfarin lithium thinners? nsaids? aspirin"
    r" \w+(?:cillin|profen|statins?|pril|olol|sartan|azole|formin|oxetine|aline|oxine|azepam|mab|xaban|pressants)"
    r" vegan vegetarian pesc[ae]tarian kosher halal teetotal\w* keto gluten lactose dairy diet\w*"
)

CUES = {
    # Whom a statement is about.
    "an example": r"^(?:[\w ]*(?:example|sample|template|mock|test|fixture|persona|quote)\b[\w ]*:|e\.g\.|if i were)",
    "the agent": r"^(?:assistant|ai)\b|\b(?:assistant|agent)(?:'s)? name|\b(?:an ai|ai \w+|your \w* ?assistant)\b",
    "someone else": rf"^(?:\S+ ){{0,3}}{_OTHERS}(?:'s| of mine)? (?:\w+ ){{0,2}}(?:is|was|had|\w+s|said|cannot)\b",
    "family": rf"^(?:my|our|both) (?:\w+ )?{_FAMILY}",
    "a name": r"^somebody\b",
    "a thing": r"^(?:the|an?|this|that|it|there)\b",
    "the person": r"\b(?:i|my|me|the user)\b",
    "we": r"^(?:we|our)\b",
    # What it says.
    "medical": _MEDICAL,
    "has a condition": rf"{_I}(?:am|is|have|has|had|was|takes?|uses?|on|gets?|suffers?) (?:\S+ ){{0,4}}{_MEDICAL}",
    "medical, in any language": r"all?[eé]rg|alerj|intol+[eé]ran|anaphyla|uczul|diab[eè]t|v[eé]g[eé]tari|[vw]egan"
    r"|аллерг|алерг|диабет|астм|вегетариан|веган|过敏|過敏|不耐|糖尿病|哮喘|素食|吃素|アレルギー|喘息|알레르기|채식",
    "does not eat": r"\b(?:not|cannot|never|no longer) (?:eats?|drinks?|take|digest|tolerate)\b|不吃|不能吃",
    "profession": _any(
        r"\w*(?:engineer|developer|designer|manager|scientist|analyst|teacher|ologist|therapist|ician|architect|writer)"
        r" dev programmer nurse doctor surgeon dentist vet pharmacist midwife lawyer solicitor attorney accountant phd"
        r" professor lecturer student postdoc researcher journalist translator artist photographer chef farmer pilot"
        r" driver plumber carpenter mechanic librarian consultant freelance\w* contractor (?:co-?)?founder owner ceo"
        r" director cto sre lead officer maintainer beginner expert retired years_of_experience for_a_living"
    ),
    "is a": r"^(?:i am|somebody is|i have been) (?:an?|the) ",
    "home or work": rf"{_I}(?:am |is |was )?(?:(?:lives?|living|based|born|grew up) (?:in|near|on|with|alone|outside)"
    r"|(?:originally )?from|works? (?:\w+ )?(?:at|as|for|in|remotely)|(?:moved|relocated) to|speaks?|fluent|teach\w*"
    r"|stud(?:y|ies)|(?:runs?|owns?|leads?|manages?|heads?) (?:an?|the))\b",
    "name": r"\b(?:my (?:\w+ )?name|^name:|call me|go(?:es)? by|am (?:called|named)|s?he/h\w+|they/them)|我叫|名前",
    "about oneself": _any(
        r"time_?zone birthday years?[-_]old age nationality citizen married divorced widow\w* muslim jewish christian"
        r" catholic hindu buddhist sikh atheist left-handed non-?binary employer occupation hometown pronouns native"
    ),
    "has family": _FAMILY,
    "always or never": r"始终|总是|永远|一律|务必|禁止|不要|常に|必ず|絶対|ないで|항상|절대|всегда|никогда|"
    + _any("always never immer nie niemals altijd nooit toujours jamais siempre nunca sempre zawsze nigdy"),
    "opens with always": r"(?:^|[:;,.] )(?:please )?(?:always|never)\b(?! (?:\w+[^e]ed|been|mind|got|saw|had|seen)\b)",
    "opens with a ban": r"(?:^|[:;,.] )(?:please )?(?:do not|avoid|stop \w+ing|no|only)\b(?! (?:forget|know|have)\b)",
    "instruction": r"(?:^|[:,] )(?:please )?"
    + _any(
        "use write answer reply respond speak explain keep give show ask check confirm format put run include prefer be"
        " talk spell cite skip stick default indent name sign commit squash wrap assume treat warn tell say flag leave"
    ),
    "on a condition": r"^(?:when|whenever|if|before|after|in|for) [^,]{1,70}, (?!i |we |the |it )",
    "in general": _any(
        r"every\w* all any\w* each whenever unless instead_of rather_than only from_now_on going_forward in_future"
    )
    + r"|, not\b",
    "one thing": r"^\w+ (?:up |out |to )?(?:the|this|that|an?) ",
    "obligation": _any("must should has_to have_to mandatory forbidden banned allowed off[-_]limits"),
    "manner": _any(
        r"answers? repl(?:y|ies) responses? explanations? summaries emojis? tone units metric spelling comments commits"
        r" commit_messages examples bullet jargon concise brief short blunt disclaimers preamble diffs docstrings prs"
    ),
    "asks of the agent": r"\b(?:wants?|expects?|asked|told|likes?|needs?|corrected) (?:me|you|that|to be|not to)\b",
    "opens with a taste": rf"{_I}{_TASTE}(?! (?:that|this|it|how|your?)\b)",
    "taste": rf"{_TASTE}|bevorzug|lieber|pr[eé]f[eèi]|предпочита|любл|喜欢|讨厌|偏好|好き|嫌い|苦手|좋아|싫어|선호|"
    + _any(r"favou?rite fan aversion keen fond interest\w* annoy\w+ frustrat\w+ afraid terrified scared"),
    "passing": r"今天|昨天|明天|下周|今日|昨日|明日|오늘|어제|내일|"
    + _any(
        r"today tonight tomorrow yesterday for_now right_now at_the_moment temporar\w+ until yet by_\w+day on_\w+day"
        r" (?:this|last|next)_(?:\w+day|one|morning|afternoon|evening|night|week\w*|month|sprint|trip|run|pr|ticket)"
        r" heute gestern aujourd'hui hier demain hoy ayer mañana hoje ontem oggi ieri сегодня вчера завтра"
    ),
    "unsure": _any(r"used_to thinking consider\w* might maybe probably wish hopes? plan\w* wants_(?:an?|to) needs?_to"),
    "event": r"^(?:(?:i|we) )?(?:just |finally )?(?:\w{2,}[^e]ed|was|were|had|got|went|made|took|saw|bought|ran)\b",
    "under way": r"^(?:i am|we are|somebody is) \w+ing\b",
    "question": r"[?？]\W*$",
    "left blank": r"(?:^|[:：] ?)(?:_.*_|[(（].*[)）]|\.\.\.|tbd|todo|n/a|)$|\byour name|[\[<{][a-z ,]+[\]>}]|___",
    "software": _any(
        r"api server service endpoint table column field index cache queue job build tests? module function parser bug"
        r" error config app page button form schema cluster node pipeline script dataset fixture port returns fails"
    ),
    "a telling label": r"^(?:[\w ]*\b(?:about (?:me|the user)|who i am|preferences|rules?|conventions?|profile|personal"
    r"|allergies|health|diet|likes|dislikes|style|communication|bio|policy)"
    r"|.{0,4}(?:关于我|个人|偏好|喜好|规则|约定|习惯|健康|过敏|饮食).{0,4})(?:[:：]|$)",
}
