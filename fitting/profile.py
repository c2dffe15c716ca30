"""Fits the profile's judge. Each line of `data/profile/` stands under its kind, or under [none]."""

from statistics import mean

from fitting.regression import DATA, Example, Regression, vectors
from soul_mcp.search.judges import NO_MODEL, profile
from soul_mcp.search.text import languages
from tests.support.labelled import sections

REGRESSION = Regression(freedom=10, vector_freedom=1, least_examples=2)


def examples_for(family):
    """Each text with its example. The English model is not asked about other languages."""
    labelled = [
        (text, label) for label, texts in sections(*sorted(DATA.glob("profile/*.txt"))).items() for text in texts
    ]
    labelled = [(text, label) for text, label in labelled if family != "english" or not languages.is_foreign(text)]
    # To miss an allergy costs most. Words alone are wrong more often, so they are asked to be more careful.
    weights = {"health": 1.5, "none": 2.5 if family == NO_MODEL else 1.3}
    return {
        text: Example(label, profile.cues_of(text), vector, weight=weights.get(label, 1))
        for (text, label), vector in zip(labelled, vectors([text for text, _ in labelled], family), strict=True)
        if vector is not None or family == NO_MODEL
    }


def fit(family):
    examples = list(examples_for(family).values())
    taken = [1 - chances["none"] >= profile.LIKELY for chances in REGRESSION.cross_validate(examples)]
    for label in sorted({example.label for example in examples}):
        share = mean(is_taken for is_taken, example in zip(taken, examples, strict=True) if example.label == label)
        print(f"  takes {share:.1%} of [{label}]")
    REGRESSION.save("profile", family, examples)
