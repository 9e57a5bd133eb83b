"""Numbers keep their value, round stand-in models whose mistakes a test chooses."""

import re

import pytest


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Bus 4711 or 23", "Bus 411 oder 23", "Bus 4711 oder 23"),
        ("See ISO-8859-10", "Siehe ISO-859-10", "Siehe ISO-8859-10"),
        ("Pay 19.99 EUR", "Zahle 1999 EUR", "Zahle 19.99 EUR"),
        ("Pay 7.5 dollars", "Zahle 75 Dollar", "Zahle 7.5 Dollar"),
        ("Pay $2,499.95", "Zahle 249995 $", "Zahle 2.499,95 $"),
        ("All 2,500 came", "Alle 250 kamen", "Alle 2.500 kamen"),
        ("Come on 12/16/2030", "Komm am 12./16./2030", "Komm am 12/16/2030"),
        ("Come at 10:45", "Komm um 1045", "Komm um 10:45"),
        ("From 1.25 up to 12.5", "Von 125 bis zu 125", "Von 1.25 bis zu 12.5"),
    ],
)
def test_a_near_miss_is_mended(translating_with, source, answer, expected):
    assert translating_with(lambda *_: answer).translate([source]) == [expected]


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("Bus 411 or 4711", "Bus 411"),
        ("Pay 1,500 at 5 pm", "Zahle 1500 um 17 Uhr"),
        ("Pay 12345", "Zahle 12.345"),
        ("Pay 1,299.90", "Zahle 1 299,9"),
        ("共1230亿", "123 billion"),
        ("It is 161 miles away", "Es ist 61 km entfernt"),
        ("He lifts 183 pounds", "Er hebt 83 kg"),
        ("All 1.5 million came", "Alle 1 500 000 kamen"),
        ("Come at 5:30 pm", "Komm um 17.30 Uhr"),
        ("Come on 12/03/2021", "Komm am 3. Dezember 2021"),
        ("Come on 2021-12-03", "Komm am 3.12.2021"),
        ("Take 20-30 eggs", "Nimm 20 bis 30 Eier"),
        ("Of 90 take 60-90", "Nimm 60 bis 90 von 90"),
        ("All 300 came", "Alle dreihundert kamen"),
    ],
)
def test_a_right_number_is_left_alone(translating_with, source, answer):
    assert translating_with(lambda *_: answer).translate([source]) == [answer]


@pytest.mark.parametrize(
    ("source", "beam", "chosen"),
    [
        ("Bus 47", ["Bus", "Bus 47 47", "Bus 47", "47"], 2),
        ("Type A-2", ["Typ A", "Typ A-2", "A", "Typ"], 1),
        ("Bus 47", ["Bus", "Ein Bus", "Der Bus", "Wagen"], 0),
        ("2 dogs", ["Zwei Hunde", "2 Hunde", "Hunde", "Hund"], 0),
        ("At 10:30 pm", ["Um 22:30", "Um 10:30", "Um", "Spät"], 0),
    ],
)
def test_a_beam_that_keeps_a_number_is_preferred(translating_with, source, beam, chosen):
    assert translating_with(lambda _, rank: beam[rank]).translate([source]) == [beam[chosen]]


def test_a_number_that_a_model_garbles_gets_a_stand_in(translating_with):
    translator = translating_with(lambda text, _: re.sub(r"\d[\d./]{2,}", "600", text.upper()))
    found = translator.translate(["Pay <b>84.17</b> on 11/21/2024 now"])
    assert found == ["PAY <b>84.17</b> ON 11/21/2024 NOW"]


def test_each_of_many_numbers_is_mended_from_its_own_source(translating_with):
    line = " and ".join(f"{number}.{number % 7 + 1}" for number in range(100, 600))
    translator = translating_with(lambda text, _: text.replace(".", ""))
    assert translator.translate([line]) == [line]
