"""The English words and phrases that search looks for. Patterns expect lower-case text unless they say otherwise.

Dates in words are in `dates.py`. Text in another language matches none of this, and is ranked by the other signals.
"""

import re

# The stemmer knows regular endings only, so each irregular form is mapped to its first form.
BASE_FORMS = {
    form: forms.split("/")[0]
    for forms in """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk drive/drove/driven
    eat/ate/eaten fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown foot/feet
    forget/forgot/forgotten get/got/gotten give/gave/given go/went/gone grow/grew/grown hear/heard hide/hid/hidden
    hold/held keep/kept know/knew/known lead/led learn/learnt leave/left lend/lent lose/lost make/made man/men
    mean/meant meet/met mouse/mice pay/paid person/people ride/rode/ridden run/ran say/said see/saw/seen sell/sold
    send/sent shoot/shot sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood
    steal/stole/stolen swim/swam/swum take/took/taken teach/taught tell/told think/thought throw/threw/thrown
    tooth/teeth understand/understood wake/woke/woken wear/wore/worn win/won woman/women write/wrote/written
    """.split()  # noqa: SIM905
    for form in forms.split("/")
}

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by can
    could did do does doing during each for from had has have having he her here hers herself him himself his how
    i if in into is it its itself just kind many me might more most much my myself no nor not of off on once only
    or other our ours out over own please same she should so some such than that the their theirs them then there
    these they this those through to too type under until up us very was we were what when where which while who
    whom whose why will with would you your yours
    """.split()  # noqa: SIM905
)
# No other language that search knows has these words.
TELLTALE_WORDS = frozenset(
    "the and with that this you your it what from about were they would which".split()  # noqa: SIM905
)
# In capitals these are acronyms, not stop words.
ACRONYMS = frozenset({"IT", "US", "WHO"})

# Who speaks

ASSISTANT_NAMES = frozenset({"assistant", "ai", "agent", "bot", "claude", "chatgpt", "model"})
# A text that opens with one of these and a colon has a label, not a speaker.
LABELS = frozenset(
    """
    bug chore context convention decided decision docs error fact feat feature fix goal gotcha idea important
    issue learned lesson meeting note plan preference project recipe reminder rule status summary task tip todo
    update warning
    """.split()  # noqa: SIM905
)
FIRST_PERSON = re.compile(r"\b(?:i|me|my|we|our)\b")
SECOND_PERSON = re.compile(r"\byour?\b")
# A fact that opens like this is about someone other than the person.
SOMEONE_ELSE = re.compile(
    r"(?:the )?(?:my|our|user's) (?:\w+ )?(brother|sister|son|daughter|mother|mum|mom|father|dad|parents|wife|husband"
    r"|partner|friend|boss|manager|colleague|neighbou?r|cousin|aunt|uncle|grand\w+|dog|cat)\b"
)

# What a memory says

# That something has changed. The last lines have the plainest such words of other languages.
CHANGE = re.compile(
    r"\b(?:now|no longer|any ?(?:more|longer)|instead|these days|new|again|after all|since|actually|used to|back"
    r"|(?:up|down) to|quit|left|lost|sold|became|g[ai]ven? up|t\w+ over|gone|make that|scratch that|tired of"
    r"|(?:mov|relocat|switch|chang|updat|upgrad|migrat|renam|replac|reschedul|rais|lower|increas|reduc|promot|postpon"
    r"|cancell?|join|start|stopp|dropp|swapp|retir|push|slipp|extend|remov|decid|end)ed"
    r"|jetzt|nicht mehr|seit|wieder|(?:um)?gezogen|gewechselt|verschoben|ahora|ya no|mudado|dejado|maintenant"
    r"|désormais|déménagé|arrêté|agora|mudei|adesso|trasferit[oa]|теперь|больше не|переехал[аи]?|перенесли)\b"
    r"|変更|引っ越|やめ|现在|改|搬到|不再|이제|변경|이사"
)
RULE = re.compile(
    r"(?:^|[:.!] )(?:please )?(?:always|never|from now on)\b(?! \w+(?:ed|ing)\b)"
    r"|\b(?:i|we|user)(?: \w+ly)? (?:prefer|dislike|hate|avoid|refuse|can(?:'|no)t stand|do(?:es)?(?:n'| no)t like)s?\b"
    r"|\b(?:allergic|allergy|intolerant|aversion)\b"
)
# A question asks about a state ("where do I live"), while a memory may tell only of the change that led to it
# ("moved to Lyon"). Each key holds the words for a state. These patterns look at capitals.
STATES_AFTER_CHANGE = {
    "live": re.compile(r" (?:moved|relocated) (?:back |over )?to (?:the )?[A-Z]"),
    "work job": re.compile(r" (?:joined|started at|hired by|hired at) [A-Z]| (?:new job|job at|quit my job)\b"),
    "use run host": re.compile(r" (?:switched|migrated|upgraded|ported) (?:\S+ ){0,4}to | moved (?:\S+ ){2,4}to "),
    "name call": re.compile(r" renamed "),
}

# What a question asks for

ASKS_FOR_ASSISTANT = re.compile(
    r"\b(?:did you|have you|you(?:'ve| had)? (?:said|told|gave|wrote|\w+ed)|your (?:advice|answer|suggestion)"
    r"|assistant|summar|recap)"
)
ASKS_ABOUT_PAST = re.compile(
    r"\b(?:(?:i|we|you|he|she|they|it|user|that) used to|used to be|did (?:\w+ ){1,3}use to|previous(?:ly)?"
    r"|former(?:ly)?|original(?:ly)?|initial(?:ly)?|at first|(?:my|our|the|user's) old)\b"
    r"|\b(?:did|was|were)\b.{0,80}\b(?:before|earlier|first)\b"
)
WEEKDAY = re.compile(r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|weekend)\b")
# An agent says "the user" where the person would say "I". This pattern ignores case.
THE_USER = re.compile(r"\b(?:(?:does|did|is|was|has|would) the user(?= )|the user['’]s)\b", re.I)

# What a prompt does

STEERING_WORDS = frozenset(
    """
    ok okay k yes yeah yep yup y sure no nope n not please pls thanks thank thx you great good nice cool fine perfect
    awesome alright right exactly correct agreed sounds looks lgtm hi hello hey there bye go ahead on for keep going
    carry continue proceed resume next stop wait done do it that this them both try again retry undo fix still work
    works worked did does didn doesn is s t and now then so can could let lets a lot very much all got makes sense
    """.split()  # noqa: SIM905
)
