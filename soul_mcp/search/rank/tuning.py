"""Every tuned number of the ranking, in one object for each kind of model."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Floors:
    """The relevance that a passage needs."""

    hit: float
    confident: float
    unasked: float
    unasked_talk: float


@dataclass(frozen=True)
class Tuning:
    weights: dict[str, float]
    floors: Floors
    assistant_if_asked_for: float = -0.5
    words_from_neighbours: tuple[float, ...] = field(default=(1.0, 0.5, 0.6, 0.5, 0.3))
    meaning_from_question: float = 0.55
    meaning_from_reply: float = 0.3
    neighbour_token_loss: float = 0.1
    exact_match: float = 0.45
    hits_if_unsure: int = 2
    alike: float = 0.5
    lead: float = 2.0
    alike_if_changed: float = 0.35
    lead_if_changed: float = 13.0
    alike_if_clear: float = 0.25
    alike_echo: float = 0.35
    repeated: float = 0.75


_SHARED = {"noted": 3.0, "rule": 1.0, "echo": -0.3}
ENGLISH = Tuning(
    {"words": 1.7, "meaning": 4.5, "tokens": 7.0, "phrase": 1.5, "company": 1.2, "date": 2.0, "speaker": 1.2}
    | {"assistant": -2.8, "news": 1.8, **_SHARED},
    Floors(hit=0.44, confident=0.7, unasked=0.8, unasked_talk=0.95),
)
NO_MODEL = Tuning(
    {"words": 5.5, "conversation": 1.1, "phrase": 2.1, "company": 0.5, "date": 3.0, "speaker": 1.3}
    | {"assistant": -3.0, "news": 2.0, **_SHARED},
    Floors(hit=1e-6, confident=0.0, unasked=0.35, unasked_talk=0.35),
)
