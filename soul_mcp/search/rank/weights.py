"""Every number that decides the order of hits. `make bench` shows what each signal is worth."""

# A hit's score is the sum of these signals, each about 0 to 1: the weight with the embedding model, and without.
WEIGHTS = {
    # BM25 of the question's terms, as a share of the best. In a conversation the turns around lend theirs.
    "words": (1.7, 5.5),
    # Cosine between the question and the passage, without what all stored texts have in common.
    "meaning": (4.5, 0.0),
    # For each telling token of the question, its nearest token in the passage; rare ones count most.
    "tokens": (7.0, 0.0),
    # How much of the question the whole sitting speaks of.
    "sitting": (0.0, 1.1),
    # The share of the question's adjacent terms that are adjacent in the passage too.
    "phrase": (1.5, 2.1),
    # How likely it is, by the other signals, that another turn of the same sitting is the answer.
    "company": (1.2, 0.5),
    # Dated within a period that the question names.
    "date": (2.0, 3.0),
    # Said by someone whom the question names.
    "speaker": (1.2, 1.3),
    # Said by an assistant, unless the question asks what the assistant said.
    "assistant": (-2.8, -3.0),
    # Opens a sitting or speaks in the first person: where people tell their news.
    "news": (1.8, 2.0),
    # Written down on purpose, not said in passing. It also makes up for having no turns around it to borrow from.
    "noted": (3.0, 3.0),
    # Lays down a standing rule or preference, which matters whenever its subject comes up.
    "rule": (1.0, 1.0),
    # A logged question and answer, or a captured turn, which may only repeat another memory.
    "echo": (-0.3, -0.3),
}

# What becomes of the assistant's weight when the question asks for its words.
ASSISTANT_WANTED = -0.5
# The share of its words that a turn gets from: itself, the turn before, the one before that, and the two after.
# A question just before lends all of its words.
LENT = (1.0, 0.5, 0.6, 0.5, 0.3)
# The share of its meaning that a turn gets from a question just before, and from the reply to it.
LENT_MEANING = (0.55, 0.3)
# What a token match loses by being in the turn before, if that is no question.
LENT_TOKEN_LOSS = 0.1
# A token whose word is in the passage matches at least this well, whatever the model says.
EXACT_MATCH = 0.45

# Relevance is the cosine plus `tokens`, or the share of the question's terms that a passage has.
# Below the first figure a passage is no hit. If none reaches the second, only a few are given.
# Strict recall asks the third of every hit. Talk is plentiful, so some of it resembles anything: if all the hits are
# turns of talk, one must reach the fourth.
FLOORS = {"hybrid": (0.44, 0.7, 0.8, 0.95), "lexical": (1e-6, 0.0, 0.35, 0.35)}
FEW = 2

# A later fact goes before an earlier one that it is this much like and trails by at most this score.
ALIKE, LEAD = 0.5, 2.0
# One that says that something changed has fewer words in common. It may trail by this much for each unit of likeness.
ALIKE_IF_CHANGED, LEAD_IF_CHANGED = 0.35, 13.0
# If it is clearly relevant too, still less likeness will do.
ALIKE_IF_CLEAR = 0.25
# An original goes before an echo that is this much like it. From the second figure on, the echo is no news.
ALIKE_ECHO, REPEATED = 0.35, 0.75
