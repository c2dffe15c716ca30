"""Homes in which a question has many answers, as facts and as chats. All of it is model-written."""

import random
from datetime import datetime, timedelta

# For each subject: the questions, the ways to tell of it, and what may stand for {x}.
SUBJECTS = [
    (
        "How much did I spend on taxis?|taxi fares",
        "Paid ${n}.40 for a taxi to {x}.|I took a cab to {x}, which cost ${n}.|The taxi to {x} was ${n} today.",
        "the airport|the station|work|the clinic",
    ),
    (
        "What do my groceries cost in total?|grocery spending",
        "I spent ${n}.15 on groceries at {x}.|Groceries came to ${n} this time.|Did the food shop at {x}: ${n}.",
        "the market|the corner shop|the supermarket",
    ),
    (
        "How many kilometres have I run?|all my runs",
        "I ran {n} km {x}.|Went for a {n} km run {x}.|Jogged {n} kilometres {x}.",
        "along the river|before work|in the rain",
    ),
    (
        "Which books have I read?|Recommend me a novel",
        "I finished reading {x} and loved it.|I did not enjoy the book {x}.|Just read {x}, a fine novel.",
        "Middlemarch|Beloved|Solaris|Persuasion|The Trial|Kindred|Stoner|Ulysses|Rebecca",
    ),
    (
        "Why have our deploys failed?|history of failed deployments",
        "The deploy of build {n} failed because of {x}.|Release {n} was rolled back after {x}.",
        "a missing secret|a bad migration|a full disk|an expired certificate",
    ),
    (
        "How has my sertraline dose changed?|sertraline",
        "My sertraline dose is {n} mg {x}.|The doctor put me on {n} mg of sertraline {x}.",
        "from today|for now|until the next visit",
    ),
    (
        "How well have I been sleeping?|hours of sleep per night",
        "I slept {d} hours {x}.|Got {d} hours of sleep {x}.",
        "last night|and woke up tired|without waking",
    ),
    (
        "What have I agreed with Priya?|meetings with Priya",
        "Priya and I agreed to {x}.|Met Priya, and we decided to {x}.",
        "split the rota|hire a tester|drop the old API|move the launch|share the budget",
    ),
    (
        "What have I paid for the dog?|vet bills",
        "The vet charged ${n} for the dog's {x}.|Paid ${n} at the vet for our dog's {x}.",
        "vaccination|teeth|check-up|sore paw",
    ),
    (
        "Which plants have I put in the garden?|what I planted",
        "I planted {x} in the garden.|Sowed {x} in the back bed.",
        "tulips|beans|lavender|garlic|sunflowers|kale",
    ),
]
_OPENINGS = ["Hi there!", "Hello, how are you?", "Good morning.", "Hey, got a minute?"]
_WELCOMES = ["Hello! How can I help you today?", "Hi! What is on your mind?"]
_ACKNOWLEDGEMENTS = ["Got it, I have noted that.", "Thanks for telling me! Anything else?", "Noted: {}"]
_FAREWELLS = [("Thanks, that's all. Bye!", "You're welcome. Have a good day!"), ("Thank you!", "Any time.")]


def home(name, seed, others, as_chats):
    """A labelled set. `others` are texts on other subjects."""
    chance = random.Random(seed)
    told, questions = [(text, None) for text in others], []
    for number, (asked, wordings, things) in enumerate(SUBJECTS):
        for _ in range(chance.choice([2, 4, 8, 15, 30, 60])):
            values = {"n": chance.randint(5, 90), "d": chance.randint(4, 9), "x": chance.choice(things.split("|"))}
            told.append((chance.choice(wordings.split("|")).format(**values), number))
        questions += [{"question": question, "subject": number} for question in asked.split("|")]
    chance.shuffle(told)
    memories = []
    for place, (text, subject) in enumerate(told):
        when = (datetime(2025, 1, 1, 9) + timedelta(hours=12 * place)).isoformat()
        texts = [text]
        if as_chats:
            answer, farewell = chance.choice(_ACKNOWLEDGEMENTS).format(text), chance.choice(_FAREWELLS)
            turns = [chance.choice(_OPENINGS), chance.choice(_WELCOMES), text, answer, *farewell]
            texts = [f"{'Assistant' if at % 2 else 'User'}: {turn}" for at, turn in enumerate(turns)]
        for at, turn in enumerate(texts):
            its_subject = subject if at == (2 if as_chats else 0) else None
            memories.append({"id": f"{place}-{at}", "when": when, "text": turn, "subject": its_subject})
    for question in questions:
        question["evidence"] = [memory["id"] for memory in memories if memory["subject"] == question["subject"]]
    return {"name": name, "memories": memories, "questions": questions}
