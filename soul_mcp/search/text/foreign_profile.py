"""The plainest wordings of what matters in every conversation, in the major languages other than English.

These serve until the multilingual model has read an entry. They are matched against one sentence in lower case.
Most lines hold one language, in the order German, Dutch, French, Spanish, Portuguese, Italian, Polish, Russian,
Chinese, Japanese, Korean.
"""

HEALTH = "|".join(
    [
        r"allergi(?:sch|e\b|que|c[oa]\b|a\b)|al[eé]rgi(?:c[oa]|a)\b|uczulon|аллерги|алергі|过敏|過敏|アレルギー"
        r"|알레르기|حساسية|एलर्जी",
        r"unverträglich|vertr[aä]g[et] kein|intoleran[tz]\b|intolérante?\b|intoll?erante\b|непереносимост|不耐",
        r"\b(?:bin|ist|ben|is|suis|est|soy|es|sou|é|sono|è|jestem|jest) (?:\w+ )?(?:v[eé]gan|v[eé]g[eé]tari|wegetarian"
        r"|wegan|diab[eé]t|c[eœ]l[ií]a|schwanger|enceinte)",
        r"\b(?:habe|hat|heb|ai|tengo|tiene|tenho|tem|ho|mam) (?:\w+ ){0,2}(?:diab[eè]t|asth?ma|asthme|epilep|épilep"
        r"|zöliakie|cukrzyc)",
        r"вегетариан|\bвеган|диабет|\bастма|素食|吃素|糖尿病|哮喘|ベジタリアン|ヴィーガン|ビーガン|喘息|채식|비건|당뇨",
        r"\besse kein|\bne mange pas\b|\bno como\b|\bnão como\b|\bnon mangio\b|\bnie jem\b|\bне ем\b|不吃"
        r"|食べられ(?:ない|ません)|못 먹",
    ]
)
IDENTITY = "|".join(
    [
        r"\bich (?:heiße|heisse|wohne|lebe|arbeite (?:als|bei))\b|\bmein name\b"
        r"|\b(?:nutzer(?:in)? |^)(?:heißt|wohnt|lebt|arbeitet (?:als|bei))\b",
        r"\bik (?:heet|woon|werk (?:als|bij))\b|\bmijn naam\b",
        r"\bm'appelle\b|\bj'habite\b|\bje (?:vis (?:à|en|au)|travaille (?:comme|chez))\b"
        r"|utilisat\w+ (?:habite|travaille|s'appelle)",
        r"\bme llamo\b|\bmi nombre\b|\bviv[oe] (?:en|em|a)\b|\btrabaj[oa] (?:como|en|de|para)\b",
        r"\bmeu nome\b|\bme chamo\b|\bmor[oa] (?:em|no|na)\b|\btrabalh[oa] (?:como|na|no|em)\b",
        r"\bmi chiamo\b|\babito (?:a|in)\b|\blavoro (?:come|presso|da)\b",
        r"\bmam na imię|\bnazywam się|\bmieszkam\b|\bpracuję (?:jako|w)\b",
        r"\bjag (?:heter|bor i|jobbar som)\b|\bjeg (?:heter|hedder|bor i)\b",
        r"\bbenim adım\b|\byaşıyorum\b",
        r"меня зовут|\bжив(?:у|ёт|ет) в\b|\bработа(?:ю|ет) (?:в\b|\w+[ое]м\b|\w+[ое]й\b)",
        r"我叫|我的名字|(?:我|用户)(?:现在)?住在|(?:我|用户)在.{1,12}工作|(?:我|用户)是一?[名位]",
        r"私の名前|と申します|に住んで|で働いて|として働",
        r"제 이름|내 이름|에 (?:살고|삽니다|살아요|산다)|(?:에서|로) 일(?:하고|합니다|해요|한다)",
    ]
)
RULE = "|".join(
    [
        r"^(?:bitte )?(?:immer|niemals|nie)\b|^(?:bitte|antworte|verwende|benutze|nutze|schreibe?|frage?)\b.*\b(?:immer"
        r"|niemals|nie)\b|\bab (?:jetzt|sofort)\b",
        r"^(?:altijd|nooit)\b|^(?:gebruik|antwoord|schrijf)\b.*\b(?:altijd|nooit)\b|\bvoortaan\b",
        r"^(?:toujours|ne jamais)\b|^(?:\w+ez|utilise|réponds|écris|demande)(?:-moi)? toujours\b"
        r"|^n(?:e |')(?:\w+ ){1,2}jamais\b"
        r"|\bdésormais\b",
        r"^(?:siempre|nunca|sempre)\b|^(?:usa|use|utiliza|respond\w+|respónde\w+|escribe|escreva|rispondi\w*"
        r"|scrivi) (?:siempre|sempre)\b|\ba partir de (?:ahora|agora)\b",
        r"^non \w+ mai\b|\bd'ora in poi\b",
        r"^(?:zawsze|nigdy)\b",
        # "The user always wants", in the languages above.
        r"\b(?:\w*nutzer(?:in)?|gebruiker|utilisat\w+|usu[aá]ri[oa]|utente) (?:\w+ ){0,2}"
        r"(?:immer|nie|niemals|altijd|nooit|toujours|jamais|siempre|nunca|sempre|mai)\b",
        r"^(?:всегда|никогда)\b|\b\w+[йи](?:те)? (?:мне )?всегда\b|\bотныне\b|^(?:отвечай|пиши|не используй)",
        r"^请?(?:始终|总是|永远|一律|务必|绝不|绝对不|不要|以后|今后)|请(?:始终|总是|一律)",
        r"(?:常に|必ず|いつも|今後は|絶対に).*(?:ください|こと|ないで|して)\W*$",
        r"(?:항상|절대|앞으로).*(?:세요|줘|마|것)\W*$",
    ]
)
PREFERENCE = "|".join(
    [
        r"\bbevorzug[et]\b|\bich (?:\w+ ){1,2}lieber\b|\bich (?:hasse|mag kein\w*)\b",
        r"\bik (?:haat|heb liever|hou niet)\b|\bvoorkeur\b",
        r"\bpréfère\b|\bdéteste\b|\bje n'aime pas\b",
        r"\bprefier[oe]\b|\bodio\b|\bno (?:me gustan?|soporto)\b",
        r"\bprefiro\b|\bprefere\b|\bodeio\b|\bnão gosto\b",
        r"\bpreferisc[oe]\b|\bnon mi piac",
        r"\bwolę\b|\bnie lubię\b",
        r"предпочита|\bне люблю\b|ненавижу",
        r"(?:我|用户)(?:更|不|比较)喜欢|偏好|讨厌",
        r"が(?:嫌い|苦手)|を好[むみ]|の方が好き",
        r"선호|싫어",
    ]
)
PASSING = "|".join(
    [
        r"\b(?:heute|gestern|diese woche|vandaag|gisteren|aujourd'hui|hier soir|demain|cette semaine|hoy|ayer"
        r"|esta semana|hoje|ontem",
        r"amanhã|oggi|ieri|domani|dzisiaj|wczoraj|jutro|сегодня|вчера|завтра)\b|今天|昨天|明天|这周|今日|昨日|明日|今週"
        r"|오늘|어제|내일",
    ]
)
ASKS_ABOUT_PERSON = "|".join(
    [
        r"was wei(?:ß|ss)t du (?:alles )?über mich|wer bin ich|wat weet je (?:over|van) mij"
        r"|(?:sais-tu|tu sais|savez-vous) (?:de|sur) moi",
        r"qu[eé] (?:sabes|recuerdas) (?:de|sobre) m[ií]\b|qui[eé]n soy|sabes? sobre mim|cosa sai di me|co o mnie wiesz",
        r"обо мне (?:знаешь|помнишь)|(?:знаешь|помнишь) обо мне|我是谁"
        r"|(?:了解|知道)(?:关于)?我(?:的)?(?:什么|多少|哪些)|私について(?:何|知)|나에 대해 (?:뭘|무엇)",
    ]
)

# "Now", "no longer", "since", "moved" and "changed".
CHANGE = (
    r"\b(?:jetzt|nicht mehr|seit|inzwischen|(?:um)?gezogen|gewechselt|geändert|verschoben"
    r"|ahora|ya no|mudado|cambiado|dejado de|maintenant|désormais|depuis|déménagé|changé|arrêté"
    r"|agora|já não|mudei|mudou|adesso|non più|trasferit[oa]|cambiato|voortaan|niet meer|verhuisd|teraz|już nie"
    r"|теперь|больше не|переехал[аи]?|перенесли|сменил[аи]?)\b|変更|引っ越|やめ|现在|改为|改成|搬到|不再|이제|변경|이사"
)
