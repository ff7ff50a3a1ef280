import pytest

from givekws.text.spoken_english import spoken_english


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Dr. Lee", "doctor lee"),
        ("12 Elm Dr.", "twelve elm drive"),
        ("St. Louis", "saint louis"),
        ("the 80s", "the eighties"),
        ("1990s", "nineteen nineties"),
        ("in 1905 and 2024", "in nineteen oh five and twenty twenty four"),
        ("007", "oh oh seven"),
        ("1,000th", "one thousandth"),
        ("$5", "five dollars"),
        ("£1.50", "one pound fifty pence"),
        ("$2.5 million", "two point five million dollars"),
        ("-3 dB at 10:05", "minus three decibels at ten oh five"),
        ("50%", "fifty percent"),
        ("two GPUs", "two g p u's"),
        ("NASA and the US told us", "nasa and the u s told us"),
        ("ChatGPT", "chat g p t"),
        ("Vitamin A is a start", "vitamin a. is a start"),
        ("IT WAS A DAY FOR US WHO LED", "it was a day for us who led"),
        ("MERGANSER SAID THE BLORPISH THING", "merganser said the blorpish thing"),
    ],
)
def test_written_english_is_spoken_as_people_say_it(written, spoken):
    assert " ".join(spoken_english(written)) == spoken
