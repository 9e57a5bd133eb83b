"""Invents names, numbers and markup for data augmentation, so that a model learns to copy them."""

import random
import string
from collections.abc import Sequence

_RARE_LETTERS = "áàâãåçéèêíîïñóôøúýäöüčćěłńřśšžżğış"
_TAGS = ("b", "i", "u", "em", "strong", "small", "big", "tt", "code", "sup", "p")
_ATTRIBUTES = ("href", "class", "id", "title", "style", "color", "size", "weight", "font", "name")


class Inventor:
    """Draws random names, numbers, placeholders, links, emoji and tags.

    It builds them from `words` of the corpus, and from `syllables`, which are short subword tokens.
    """

    def __init__(self, rng: random.Random, words: Sequence[str], syllables: Sequence[str]) -> None:
        self._rng = rng
        self._syllables = [*syllables, *string.ascii_lowercase * 8]
        self._words = [word.lower() for word in words if word.isascii()] or self._syllables

    def name(self) -> str:
        """Invents a capitalised name of one or two words."""
        rng = self._rng
        parts = [
            rng.choice(string.ascii_uppercase) + self._stem() for _ in range(rng.randint(1, 2))
        ]
        if rng.random() < 0.1:
            place = rng.randint(1, len(parts[0]))
            parts[0] = parts[0][:place] + rng.choice(_RARE_LETTERS) + parts[0][place:]
        elif rng.random() < 0.08:
            parts[0] = parts[0][:5].upper()
        return rng.choices([" ", "-", ""], [18, 1, 1])[0].join(parts)

    def number(self) -> str:
        """Invents a number, which is sometimes a code such as `ISO-9001` or `12:30`."""
        rng = self._rng
        # Repeated digits are the hardest to copy, so half of the numbers use only four digits.
        choices = rng.sample(string.digits, rng.choice([4, 10]))
        digits = "".join(rng.choices(choices, k=rng.choice([2, 3, 4, 4, 5, 5, 6])))
        digits = digits.lstrip("0") or "0"
        if rng.random() < 0.1:  # Such as the name of a standard.
            digits = self._stem()[:4].upper() + rng.choice(["-", " ", ""]) + digits
        return digits + (f"{rng.choice('-:/')}{rng.randrange(100)}" if rng.random() < 0.1 else "")

    def placeholder(self) -> str:
        """Invents a placeholder of a format string, such as `%s` or `{name}`."""
        rng = self._rng
        name = self._identifier()
        named = [f"%({name})s", f"%({name}){rng.choice('sdr')}", f"{{{name}}}", f"${{{name}}}"]
        digit = rng.randint(1, 4)
        letter = rng.choice("sssddufi")
        others = [f"%{letter}", f"%{digit}${letter}", f"{{{digit - 1}}}", f"%.{digit}f", "%ld"]
        return rng.choices(named + others, [6, 3, 4, 1, 3, 1, 1, 0.5, 0.5])[0]

    def link(self) -> str:
        """Invents a web address or an email address."""
        rng = self._rng
        host = f"{self._label()}.{rng.choice(['com', 'org', 'net', 'de', 'io'])}"
        if rng.random() < 0.25:
            return f"{self._label()}@{host}"
        path = "".join(f"/{self._label()}" for _ in range(rng.randint(0, 2)))
        return rng.choice(["https://", "http://", "https://www.", "www."]) + host + path

    def emoji(self) -> str:
        """Draws an emoji of an animal, an object or a face."""
        return chr(self._rng.choice([*range(0x1F400, 0x1F4FD), *range(0x1F600, 0x1F650)]))

    def tags(self) -> tuple[str, str]:
        """Invents an opening HTML tag and the closing tag that matches it."""
        rng = self._rng
        name = rng.choices([rng.choice(_TAGS), "span", "a", self._label()], [10, 6, 2, 2])[0]
        count = rng.randint(1, 2)
        if name not in ("a", "span"):
            count = 0
        quote = rng.choice('"""\'')
        values = [self._label, self._label, self.link if name == "a" else self.number]
        attributes = ""
        for _ in range(count):
            key = rng.choice([rng.choice(_ATTRIBUTES), self._label()])
            invent_value = rng.choice(values)
            attributes += f" {key}={quote}{invent_value()}{quote}"
        inner = rng.choice(_TAGS)
        if rng.random() < 0.1:
            return f"<{name}{attributes}><{inner}>", f"</{inner}></{name}>"
        return f"<{name}{attributes}>", f"</{name}>"

    def _stem(self) -> str:
        return "".join(self._rng.choices(self._syllables, k=self._rng.randint(1, 4)))

    def _label(self) -> str:
        """Returns a real or made-up word to put inside markup, for the model to copy."""
        return self._rng.choice(self._words) if self._rng.random() < 0.5 else self._stem()

    def _identifier(self) -> str:
        return "_".join(self._label() for _ in range(self._rng.choice([1, 1, 1, 2, 2, 3])))
