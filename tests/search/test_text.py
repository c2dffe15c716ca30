"""What search reads from a text: its language, and what a prompt does."""

import pytest

from soul_mcp.search.text import cues, languages


@pytest.mark.parametrize(
    "text",
    [
        "Ich bin allergisch gegen Erdnüsse",
        "Wo ist der Schlüssel?",
        "¿Dónde vive mi hermana?",
        "Je ne mange pas de viande",
        "Eu moro em Lisboa com a minha irmã",
        "Mieszkam w Krakowie i nie jem mięsa",
        "Tôi bị dị ứng với đậu phộng",
        "Я живу в Москве",
        "我对花生过敏",
        "用 pnpm 安装依赖",
        "मुझे किताबें पढ़ना पसंद है",
        "أسكن في القاهرة",
    ],
)
def test_another_language_is_foreign(text):
    assert languages.is_foreign(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "quux outage",
        "My son pours milk for the dog by the car door",
        "We had crème brûlée at the café in São Paulo",
        "My colleague 王伟 takes the notes on Mondays",
        "Ludwig van der Rohe met Ana de la Cruz at the station",
        "var el = os.path.join(de, en); del /usr/bin/su",
        "Set α to 0.05 and β to 0.2 🎉",
    ],
)
def test_english_with_names_code_and_borrowed_words_is_not_foreign(text):
    assert not languages.is_foreign(text)


@pytest.mark.parametrize("prompt", ["", "ok, go ahead!", "Thanks, that works", "ja, mach das bitte so", "好的，继续。"])
def test_steering(prompt):
    assert cues.is_steering(prompt)


@pytest.mark.parametrize("prompt", ["ok, now deploy", "no peanuts", "fix the parser", "我对花生过敏"])
def test_a_prompt_with_a_subject_is_not_steering(prompt):
    assert not cues.is_steering(prompt)
