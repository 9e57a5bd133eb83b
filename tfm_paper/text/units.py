"""Recognises the units that a translation may convert, such as pounds, miles and millions.

The spellings are those of English, German and French, and the international symbols.
"""

import regex

# Patterns for what follows a number.
_MAGNITUDES = {
    "thousand": "thousands?|tausend|mille|k|千",
    "ten thousand": "万|萬",
    "million": "million(?:s|en)?|mio|mn",
    "hundred million": "亿|億",
    "billion": "billions?|milliard(?:s|en?)?|mrd|bn",
    "trillion": "trillions?|billionen",
}
_MEASURES = {
    "pound": "pounds?|pfund|livres?|lbs?|£",
    "ounce": "ounces?|unzen?|onces?|oz",
    "kilogram": "kilo(?:s|gramm?e?s?)?|kg",
    "gram": "gramm?e?s?|g",
    "mile": "miles?|meilen?|milles|mph",
    "yard": "yards?|yd",
    "foot": "foot|feet|fuß|pieds?|ft",
    "inch": "inch(?:es)?|zoll|pouces?",
    "kilometre": "kilom[eè]t(?:er|re)[ns]?|km",
    "metre": "m[eè]t(?:er|re)[ns]?|m",
    "centimetre": "[cz]entim[eè]t(?:er|re)[ns]?|cm",
    "acre": "acres?",
    "hectare": "he[ck]tare?s?|ha",
    "gallon": "gallon(?:s|en)?",
    "litre": "lit(?:er|re)[ns]?",
    "fahrenheit": "(?:° ?|degrees |grad |degrés )?fahrenheit|° ?f",
    "celsius": "(?:° ?|degrees |grad |degrés )?celsius|° ?c",
    "dollar": r"(?:us-)?dollars?|usd|\$",
    "euro": "euros?|eur|€",
    "yuan": "yuan|元",
}
_SIGNS = {"$": "dollar", "€": "euro", "£": "pound"}  # These may come before the number.
_UNITS = _MAGNITUDES | _MEASURES
_SPELLING = regex.compile(
    rf"[\s-]?(?:{'|'.join(f'({pattern})' for pattern in _UNITS.values())})(?!\p{{Latin}})",
    regex.IGNORECASE,
)

MAGNITUDES = frozenset(_MAGNITUDES)


def unit_of(text: str, start: int, end: int) -> str:
    """Returns the English name of the unit of the number `text[start:end]`, or "" for none."""
    if found := _SPELLING.match(text, end):
        return list(_UNITS)[(found.lastindex or 0) - 1]
    return _SIGNS.get(text[start - 1 : start], "")
