"""What recall finds and in which order, by words alone and with the real embedding model."""

import shutil
from datetime import date, datetime, timedelta
from statistics import mean

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.memory.writing import Addition
from soul_mcp.search.embedding.embedder import Embedder
from soul_mcp.search.rank.query import periods
from soul_mcp.search.text import passages

from support.facts import read_sets, read_updates
from support.searching import english_model

FILLER = "The committee reviewed the quarterly figures and found nothing unusual in section {}. "
OTHERS = ["The printer is on the second floor.", "I like green tea.", "The build takes four minutes."]


@pytest.fixture
def model_folder():
    return english_model()


@pytest.fixture
def opened(home, monkeypatch):
    memories = []

    def open_memory(model="off", background=False):
        monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(model))
        config = Config.load(str(home), "none")
        memories.append(App(config, background).services.memory)
        return memories[-1]

    yield open_memory
    for memory in memories:
        memory.close()


@pytest.fixture
def hybrid(opened, model_folder):
    return opened(model_folder)


@pytest.fixture(params=["lexical", "hybrid"])
def memory(request, opened):
    memory = opened() if request.param == "lexical" else request.getfixturevalue("hybrid")
    for text in OTHERS:
        memory.remember(text, datetime(2020, 1, 1))
    assert memory.recall("printer").mode == request.param
    return memory


@pytest.fixture
def embedded(monkeypatch):
    """The passages that the model is given."""
    texts, encode = [], Embedder.encode
    monkeypatch.setattr(Embedder, "encode", lambda self, text, *rest: texts.append(text) or encode(self, text, *rest))
    return texts


def texts(memory, query, **options):
    return [hit.text for hit in memory.recall(query, **options).hits]


def store(memory, stored):
    memory.writing.apply([Addition(text) for text in stored])
    memory.catch_up()


def rates(memory, data):
    """Store a labelled set, and ask its questions and its unrelated prompts."""
    store(memory, [item["text"] for item in data["memories"]])
    questions = [(item["question"], item["evidence"][0]) for item in data["questions"]]
    answers = [(texts(memory, question), wanted) for question, wanted in questions]
    return {
        "found": mean(wanted in hits for hits, wanted in answers),
        "first": mean(hits[:1] == [wanted] for hits, wanted in answers),
        "unrelated_not_weak": mean(
            sum(not hit.weak for hit in memory.recall(prompt).hits) for prompt in data["unrelated"]
        ),
        "unasked": mean(wanted in texts(memory, question, limit=3, unasked=True) for question, wanted in questions),
        "unasked_wrongly": mean(bool(texts(memory, prompt, unasked=True)) for prompt in data["unrelated"]),
    }


def test_unrelated_facts_by_meaning(hybrid):
    result = rates(hybrid, *read_sets("facts"))
    assert result["found"] >= 0.96 and result["first"] >= 0.85, result
    assert result["unrelated_not_weak"] <= 0.2, result
    assert result["unasked"] >= 0.8 and result["unasked_wrongly"] <= 0.05, result


def test_unrelated_facts_by_words(opened):
    result = rates(opened(), *read_sets("facts"))
    assert result["found"] >= 0.7 and result["unrelated_not_weak"] <= 0.5 and result["unasked_wrongly"] <= 0.05, result


def test_a_remark_finds_what_it_bears_on_in_other_words(hybrid):
    assert rates(hybrid, *read_sets("remarks"))["found"] >= 0.68


@pytest.mark.parametrize("data", read_sets("languages"), ids=lambda data: data["name"])
def test_other_languages_by_words(opened, data):
    result = rates(opened(), data)
    assert result["first"] >= 0.5 and result["unasked_wrongly"] == 0, result


@pytest.mark.parametrize("data", read_sets("languages"), ids=lambda data: data["name"])
def test_the_english_model_does_not_spoil_other_languages(hybrid, data):
    result = rates(hybrid, data)
    assert result["first"] >= 0.5 and result["unasked_wrongly"] == 0, result


def test_recall_fills_its_limit_and_the_first_hits_do_not_depend_on_it(hybrid):
    store(hybrid, [item["text"] for name in ("facts", "remarks") for item in read_sets(name)[0]["memories"]])
    for query, also in [("which foods are dangerous for me", []), ("the database", ["what port", "migrations"])]:
        hits = hybrid.recall(query, 100, also=also).hits
        assert len(hits) == 100 and not hits[0].weak and hits[-1].weak
        for limit in (1, 10, 50):
            assert hybrid.recall(query, limit, also=also).hits == hits[:limit]


def test_each_other_phrasing_brings_its_own_answer(memory):
    store(memory, [item["text"] for item in read_sets("facts")[0]["memories"]])
    hits = memory.recall("boiler pressure", 3, also=["shoe size", "when the passport expires"]).hits
    assert all(any(word in hit.text for hit in hits) for word in ("boiler", "shoes", "passport"))
    assert not any(hit.weak for hit in hits)


def test_a_rare_word_is_found_beside_a_long_note(memory, home):
    (home / "minutes.md").write_text("".join(map(FILLER.format, range(1800))), encoding="utf-8")
    memory.remember("quux broke the build")
    assert texts(memory, "quux outage")[0] == "quux broke the build"


def test_a_rule_comes_unasked_from_among_much_talk(hybrid):
    rule = "Always use pnpm to install packages."
    talk = [f"User: The package arrived on day {day}, and I will install the shelf." for day in range(150)]
    store(hybrid, [rule, *talk])
    assert texts(hybrid, "install the missing packages", limit=3, unasked=True)[0] == rule
    assert texts(hybrid, "Why is the sky blue?", unasked=True) == []


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("周末我们去爬山了", ["爬山", "山"]),
        ("来週は京都へ旅行に行きます", ["京都", "旅行"]),
        ("ฉันชอบกินข้าวผัดมาก", ["ข้าวผัด"]),
        ("주말에 등산을 갔다", ["등산"]),
        ("मुझे किताबें पढ़ना पसंद है", ["किताबें"]),
        ("우리 집은 서울에 있다", ["집"]),
        ("أسكن في القاهرة", ["قاهرة"]),
        ("Купил красный диван", ["красная"]),
        ("Datenbankmigration", ["Migration", "Datenbank"]),
        ("Wir haben die alten Häuser verkauft", ["Haus", "alt"]),
        ("Mis hermanas cantaban en el coro", ["hermano", "cantar"]),
        ("Nous avons acheté des chevaux", ["cheval", "acheter"]),
        ("Café Zürich", ["cafe zurich", "CAFÉ", "Zu\u0308rich"]),
        ("Đà Nẵng 🎉", ["da nang", "🎉"]),
        ("Я живу в Москве", ["москва", "МОСКВЕ"]),
        ("parseConfigFile fails with ERR_4012", ["ERR_4012", "parse config", "4012", "parseconfigfile"]),
        ("The children bought running shoes", ["child", "buy", "run"]),
        ("The engine is written in C++", ["C++"]),
        ("tier1-test reads a/b, but don't rely on it", ["tier1-test AND x", "a/b", "don't"]),
        ("Ask IT for a laptop", ["IT"]),
    ],
)
def test_a_text_is_found_by_its_words(memory, text, queries):
    memory.remember("Мы были дома, 我们在家, and it is in C.")
    memory.remember(text)
    for query in queries:
        assert texts(memory, query)[:1] == [text], query


@pytest.mark.parametrize("query", ['"', "*", "(", "%", "\\", "\0", "_"])
def test_search_syntax_is_plain_text(memory, query):
    assert texts(memory, query) == []
    assert texts(memory, f"NEAR( {query} printer")[0] == OTHERS[0]


def test_an_empty_home_has_no_hits(hybrid, home):
    assert texts(hybrid, "anything from yesterday") == []
    assert not home.exists()


@pytest.mark.parametrize("place", ["first", "middle", "last"])
def test_a_long_memory_gives_one_hit_with_the_excerpt_that_matters(opened, place):
    memory, fact = opened(), "The vault combination is kept under the blue heron statue. "
    parts = [FILLER.format(number) for number in range(12_000)]
    parts.insert({"first": 0, "middle": 6000, "last": len(parts)}[place], fact)
    memory.remember("".join(parts))
    memory.remember("The committee meets in May.")
    (hit,) = memory.recall("where is the vault combination").hits
    assert fact.strip() in hit.text and hit.text in "".join(parts) and hit.excerpt
    assert len(texts(memory, "committee")) == 2


def test_a_fact_deep_in_a_note_is_found_by_meaning(hybrid, home):
    home.mkdir()
    note = [FILLER.format(number) for number in range(60)]
    note.insert(40, "Our dog is terrified of fireworks. ")
    (home / "minutes.md").write_text("".join(note), encoding="utf-8")
    assert "fireworks" in texts(hybrid, "what scares the puppy")[0]


def test_a_memory_is_found_before_it_is_embedded(opened, model_folder, home):
    memory = opened(model_folder)
    memory.remember("The printer is on the second floor.")
    memory.catch_up()
    # The newest passages are embedded first.
    store(opened(), ["The zebra enclosure closes at five.", *map(FILLER.format, range(500))])
    found = memory.recall("when does the zebra enclosure close", unasked=True)
    assert (found.mode, found.hits[0].text) == ("hybrid", "The zebra enclosure closes at five.")
    assert not memory.status().index_ready


@pytest.mark.parametrize(
    ("earlier", "later", "query"),
    [
        ("I live in Oslo", "I moved to Lyon", "where do I live"),
        ("I live in Oslo", "I moved to Lyon", "Which city does the user live in?"),
        ("I drive a hatchback", "I sold the hatchback and bought a van", "what do I drive"),
        ("I use Vim", "I switched to Emacs", "which editor do I use"),
        ("I write code in Vim", "I switched to Emacs", "Which editor do I use to write code"),
        ("My dog is 3 years old", "My dog is 4 years old", "how old is my dog"),
        ("My first name is spelt Jon", "My first name is spelt John", "what is my first name"),
        ("My phone is a Pixel 7", "I switched to an iPhone", "what phone do I have"),
        ("The stand-up is at 9", "The stand-up is at 10", "when is the stand-up"),
        (
            "The weekly planning call with the Lisbon office is held in the large room on the third floor, at 9",
            "The weekly planning call with the Lisbon office is held in the large room on the third floor, at 10",
            "when is the planning call",
        ),
        ("We use MySQL for orders", "We migrated orders to Postgres", "which database do we use for orders"),
    ],
)
def test_a_later_fact_ranks_first(hybrid, earlier, later, query):
    for text in (*OTHERS, earlier, later, "I switched to oat milk"):
        hybrid.remember(text)
    assert texts(hybrid, query)[:2] == [later, earlier]
    assert texts(hybrid, query, limit=1) == [later]


def test_an_update_of_one_part_of_a_long_fact_does_not_displace_the_answer(hybrid):
    earlier = "The orders service runs on MySQL, is written in Kotlin, and pages Ingrid when its nightly export fails"
    later = "We migrated the orders service from MySQL to Postgres"
    store(hybrid, [*OTHERS, earlier, later])
    best = hybrid.recall("who is paged when the nightly export fails").hits[0]
    assert (best.text, best.later.text) == (earlier, later)


def test_an_update_that_is_unlike_the_query_comes_with_the_hit(hybrid):
    earlier, later = "Shopfront uses MongoDB", "Migrated orders and products to Postgres"
    store(hybrid, [*OTHERS, earlier, later, "I switched to oat milk"])
    hits = hybrid.recall("which database do we use now?", unasked=True).hits
    assert {hit.text: hit.later and hit.later.text for hit in hits} == {earlier: later, later: None}


def test_most_updates_are_shown_and_few_facts_are_taken_for_outdated(hybrid):
    (facts,), updates = read_sets("facts"), read_updates()
    earlier, later, _ = zip(*updates, strict=True)
    store(hybrid, [*(item["text"] for item in facts["memories"]), *earlier, *later])

    def updates_shown(question):
        return {hit.text: hit.later and hit.later.text for hit in hybrid.recall(question).hits}

    shown = mean(updates_shown(question).get(old) == new for old, new, question in updates)
    mistaken = mean(bool(updates_shown(item["question"]).get(item["evidence"][0])) for item in facts["questions"])
    assert shown >= 0.75 and mistaken <= 0.15, (shown, mistaken)


def test_a_fact_dated_in_the_future_is_no_update_yet(memory):
    memory.remember("The office is in Leeds", datetime(2025, 1, 1))
    memory.remember("The office is in York", datetime.now() + timedelta(365))
    first, second, *_ = memory.recall("where is the office").hits
    assert (first.text, first.later, second.later) == ("The office is in Leeds", None, None)


def test_later_means_dated_later_and_the_past_can_be_asked_for(memory):
    memory.remember("The stand-up is at 10", datetime(2025, 6, 1))
    memory.remember("The stand-up is at 9", datetime(2025, 1, 1))
    assert texts(memory, "when is the stand-up")[0] == "The stand-up is at 10"
    assert texts(memory, "when was the stand-up in January 2025")[0] == "The stand-up is at 9"


def test_a_query_that_fits_only_an_earlier_version_finds_the_live_one(memory):
    first = memory.remember("Orders are queued in RabbitMQ", datetime(2024, 1, 1))
    second = memory.remember("Jobs go through Kafka", datetime(2024, 6, 1), replaces=first.id)
    memory.remember("Background work uses a Postgres table", datetime(2025, 1, 1), replaces=second.id)
    hits = memory.recall("RabbitMQ").hits
    assert [hit.text for hit in hits if not hit.weak] == ["Background work uses a Postgres table"]
    assert not {first.id, second.id} & {hit.id for hit in hits}
    assert texts(memory, "RabbitMQ", unasked=True) == []


def test_a_later_fact_on_another_subject_does_not_rank_first(memory):
    for text in ("The staging database is on port 5433", "The production database is on port 5432"):
        memory.remember(text)
    for text in ("My sister lives in Oslo", "My brother moved to Lyon"):
        memory.remember(text)
    assert "5433" in texts(memory, "which port is the staging database on")[0]
    assert "Oslo" in texts(memory, "where does my sister live")[0]


def test_a_move_is_found_by_where_one_lives_and_not_taken_for_anothers(memory):
    for text in ("I live in Oslo", "I moved to Lyon", "My brother moved to Bergen", "Edit src/user_store.py"):
        memory.remember(text)
    found = texts(memory, "Where does the user live?")
    assert "I moved to Lyon" in found[:2] and found[0] != "Edit src/user_store.py"
    assert "brother" not in texts(memory, "where do I live")[0]


@pytest.mark.parametrize("path", ["2025-12-24-eve.md", "Daily/2025/12/24.md", "202512241230 Eve.md", "2025_12_24.md"])
def test_a_note_has_the_date_of_its_name_and_its_inline_tags(opened, home, path):
    (home / path).parent.mkdir(parents=True)
    (home / path).write_bytes(b"# Eve\n\nBaked all day. #baking\n\n```c\n#include <x.h>\n```\n")
    (hit,) = opened().recall("baked", tags=["baking"]).hits
    assert (hit.when.date(), hit.tags) == (date(2025, 12, 24), ("baking",))


def test_echoes_do_not_bury_the_original(memory):
    fact = "The spare key is under the flowerpot."
    memory.remember(fact, datetime(2025, 1, 1))
    for number in range(15):
        memory.remember(f"User: Where is the spare key?\nAssistant: The key is under the pot ({number}).", origin="ask")
    memory.remember(f'Assistant: Where is the spare key? I recall: "{fact}"', origin="capture")
    memory.remember(f'User: Where is the spare key, now. You said "{fact}"', origin="capture")
    assert texts(memory, "Where is the spare key?")[0] == fact


def test_a_recorded_turn_ranks_below_a_fact(memory):
    memory.remember("The spare key is under the flowerpot.", datetime(2025, 1, 1))
    memory.record.add("a conversation", "User", "Where did I leave the spare key")
    memory.record.add("a conversation", "Assistant", "Let me think.")
    assert [hit.origin for hit in memory.recall("where did I leave the spare key").hits[:2]] == ["", "record"]


def test_an_answer_is_found_by_the_question_before_it(memory):
    turns = ["User: Hello again.", "Guide: Hello.", "User: Nice weather.", "Guide: Indeed."]
    turns += ["Guide: What did you name the sailing boat?", "User: Marigold, after all.", "Guide: Lovely."]
    for turn in turns:
        memory.remember(turn, datetime(2025, 3, 1, 10))
    assert "User: Marigold, after all." in texts(memory, "name of the sailing boat")[:2]


def test_a_stored_fact_is_not_buried_by_talk_on_its_subject(memory):
    memory.remember("The boat is insured until March.", datetime(2024, 1, 1))
    for number in range(12):
        when = datetime(2025, 3, 1 + number)
        memory.remember(f"User: I saw a boat, number {number}. Is a boat like that insured?", when)
        memory.remember("Guide: I think my own boat was once insured.", when)
    assert "The boat is insured until March." in texts(memory, "until when is the boat insured")[:1]


def test_neighbours_of_a_plain_fact_are_at_most_weak_hits(memory):
    assert [hit.text for hit in memory.recall("printer floor").hits if not hit.weak] == [OTHERS[0]]


@pytest.mark.parametrize(("days", "query"), [(1, "what did I cook yesterday"), (21, "what did I cook 3 weeks ago")])
def test_a_relative_date_picks_its_day(memory, days, query):
    for ago, dish in ((0, "soup"), (1, "risotto"), (21, "curry"), (60, "pasta")):
        memory.remember(f"I cooked {dish}", datetime.now() - timedelta(ago))
    assert memory.recall(query).hits[0].when.date() == date.today() - timedelta(days)


def test_last_week_means_its_days_and_not_the_word(memory):
    memory.remember("Keep tasks small this week", datetime.now() - timedelta(90))
    memory.remember("Fixed the login form", datetime.now() - timedelta(7))
    first = memory.recall("what did we do last week?").hits[0]
    assert (first.text, first.weak) == ("Fixed the login form", False)
    memory.remember("We work from home in summer", datetime.now() - timedelta(90))
    assert texts(memory, "what did we work on last week?")[0] == "Fixed the login form"


def test_a_date_alone_finds_what_happened_then(memory):
    memory.remember("Signed the lease", datetime(2024, 5, 8, 12))
    assert texts(memory, "what happened on 8 May 2024")[0] == "Signed the lease"


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("on 2024-05-08", "2024-05-08", "2024-05-08"),
        ("on May 8th, 2024", "2024-05-08", "2024-05-08"),
        ("the 8th of May", "2024-05-08", "2024-05-08"),
        ("on 25.12.2023", "2023-12-25", "2023-12-25"),
        ("in February", "2024-02-01", "2024-02-29"),
        ("in 2023", "2023-01-01", "2023-12-31"),
        ("winter 2023", "2023-12-01", "2024-02-29"),
        ("last week", "2024-06-03", "2024-06-09"),
        ("last month", "2024-05-01", "2024-05-31"),
        ("last Wednesday", "2024-06-05", "2024-06-05"),
        ("the past three days", "2024-06-09", "2024-06-12"),
    ],
)
def test_periods_that_a_question_names(question, first, last):
    (period,) = periods(question, date(2024, 6, 12), range(2024, 2025))
    assert [date.fromordinal(day).isoformat() for day in (period.first, period.last)] == [first, last]


@pytest.mark.parametrize("question", ["may I ask", "port 2024", "on 31 February 2024", "999 days"])
def test_what_only_looks_like_a_date(question):
    assert periods(question, date(2024, 6, 12), range(2024, 2025)) == []


def test_filters(memory):
    memory.remember("Budget for the roof", datetime(2025, 1, 10), ["House", "big plans"])
    memory.remember("Budget for the trip", datetime(2025, 2, 10), ["travel"])
    assert texts(memory, "budget", tags=["house", "big plans"]) == ["Budget for the roof"]
    assert texts(memory, "budget", tags=["house", "travel"]) == []
    assert texts(memory, "budget", since=datetime(2025, 2, 1)) == ["Budget for the trip"]
    until_february = texts(memory, "budget", until=datetime(2025, 2, 1))
    assert until_february[0] == "Budget for the roof" and "Budget for the trip" not in until_february


def test_an_edit_embeds_only_what_changed(hybrid, home, embedded):
    for text in OTHERS:
        hybrid.remember(text)
    note = "".join(FILLER.format(number) for number in range(150))
    (home / "minutes.md").write_text(note, encoding="utf-8")
    hybrid.catch_up()
    assert len(embedded) == len(OTHERS) + len(passages.cut(note.strip()))
    embedded.clear()

    file = home / "MEMORY.md"
    file.write_bytes(file.read_bytes().replace(b"green tea", b"black tea"))
    (home / "minutes.md").rename(home / "renamed.md")
    hybrid.catch_up()
    assert embedded == ["I like black tea."]

    (home / "renamed.md").write_text(note.replace("section 9.", "section 9. A new remark was added."), encoding="utf-8")
    hybrid.catch_up()
    assert 1 <= len(embedded[1:]) <= 4


def test_a_change_of_model_embeds_anew(opened, model_folder, tmp_path, embedded):
    opened(model_folder).remember("I am allergic to peanuts")
    assert texts(opened(model_folder), "dangerous food") and len(embedded) == 1
    other = shutil.copytree(model_folder, tmp_path / "other")
    with (other / "tokenizer.json").open("ab") as tokenizer:
        tokenizer.write(b"\n")
    assert texts(opened(other), "dangerous food") and len(embedded) == 2


def test_a_model_that_cannot_be_loaded_leaves_recall_by_words(opened, tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    (tmp_path / "tokenizer.json").write_bytes(b"{}")
    memory = opened(tmp_path)
    memory.remember("I am allergic to peanuts")
    found, status = memory.recall("peanut"), memory.status()
    assert (found.mode, len(found.hits), status.index_ready) == ("lexical", 1, True)
    assert "could not be loaded" in status.model_problem
