"""Data augmentation: edits some sentence pairs in each epoch, to prepare a model for real text.

A clean corpus has few names, numbers and placeholders, and a model learns those few by heart. If it
sees newly invented ones in each epoch, it has to learn to copy them from source to target.
"""

import functools
import random
from collections.abc import Callable, Sequence

import regex

from tfm_paper.data.inventions import Inventor
from tfm_paper.data.lexicon import Lexicon
from tfm_paper.data.shards import Shard
from tfm_paper.text.case import Recaser, in_capitals, with_words
from tfm_paper.text.spans import SpanKind, between, find_spans, interleave
from tfm_paper.text.tokenizer import Tokenizer

Pair = tuple[str, str]
Cut = tuple[str, str, str]  # What comes before a word, the word, and what follows it.

_NEW_MARKUP = 0.25  # The share of pairs whose placeholders and tags are replaced by new ones.
_RECASED = 0.06  # The share of sources that are put in capitals or in Title Case.


class Variation:
    """Data augmentation: a callable that takes a `Shard` of sentence pairs and a random seed.

    It returns a new `Shard` with the same number of pairs, some of them edited. No sentence in the
    result is longer than the longest sentence in the input.
    """

    def __init__(self, tokenizer: Tokenizer, recase: bool) -> None:
        self._tokenizer = tokenizer
        self._recase = Recaser(tokenizer) if recase else str
        self._syllables = [p for p in tokenizer.pieces if regex.fullmatch("[a-z]{1,3}", p)]

    def __call__(self, shard: Shard, seed: int) -> Shard:
        tokenizer = self._tokenizer
        rng = random.Random(seed)
        lexicon = Lexicon(shard, tokenizer)
        edits = _Edits(rng, Inventor(rng, lexicon.words, self._syllables))
        rows = shard.rows()
        longest = max(shard.source_lengths.max(), shard.target_lengths.max())
        for row, ids in enumerate(rows):
            old = tokenizer.decode(ids[0]), tokenizer.decode(ids[1])
            pair = old
            edit = edits.draw()
            links = lexicon.links(row) if edit else []
            links = [link for link in links if link[0] >= len(tokenizer.prefix)]
            if edit and links:
                places = rng.choice(links)
                pair = edit(*map(self._cut, pair, ids, places))
            elif rng.random() < _NEW_MARKUP:
                pair = edits.other_spans(*pair)
            pair = self._recase(tokenizer.normalize(edits.other_case(pair[0]))), pair[1]
            if pair != old:
                new = tokenizer.encode(pair[0]), tokenizer.encode(pair[1], target=True)
                rows[row] = new if max(map(len, new)) <= longest else ids
        return Shard.of(*zip(*rows, strict=True))

    def _cut(self, text: str, ids: Sequence[int], place: int) -> Cut:
        """Splits a sentence into the text before the token at `place`, that token, and the rest."""
        end = len(self._tokenizer.decode(ids[: place + 1]))
        start = end - len(self._tokenizer.decode(ids[place : place + 1]))
        return text[:start], text[start:end], text[end:]


class _Edits:
    """Random edits of sentence pairs, which teach a model to copy names, numbers and markup.

    Most of them change one word of the source, and its translation in the target, in the same way.
    """

    def __init__(self, rng: random.Random, invent: Inventor) -> None:
        self._rng = rng
        self._invent = invent
        shares: dict[Callable[[Cut, Cut], Pair] | None, float] = {
            functools.partial(self._insert, invent.name): 0.08,
            functools.partial(self._insert, invent.number): 0.05,
            functools.partial(self._insert, invent.placeholder): 0.02,
            functools.partial(self._insert, invent.link): 0.005,
            self._with_emoji: 0.01,
            self._in_tags: 0.025,
            self._with_the_target_word: 0.02,
            self._words_alone: 0.02,
        }
        self._edits = [*shares, None]
        self._shares = [*shares.values(), 1 - sum(shares.values())]

    def draw(self) -> Callable[[Cut, Cut], Pair] | None:
        """Returns a randomly chosen function that edits a sentence pair, or None for no edit."""
        return self._rng.choices(self._edits, self._shares)[0]

    def other_case(self, source: str) -> str:
        """Now and then puts a source sentence in capitals or in Title Case."""
        if self._rng.random() >= _RECASED:
            return source
        return in_capitals(source) if self._rng.random() < 0.4 else with_words(source, str.title)

    def other_spans(self, source: str, target: str) -> Pair:
        """Replaces a sentence pair's placeholders, and its first HTML element's tags, at random.

        The source and the target get the same made-up replacements. A placeholder such as `%s`, or
        a tag, is replaced only if it occurs exactly once in each of the two sentences.
        """
        spans = [s for s in find_spans(source) if source.count(s.text) == target.count(s.text) == 1]
        new = {s.text: self._invent.placeholder() for s in spans if s.kind is SpanKind.PLACEHOLDER}
        tags = [span for span in spans if span.kind is SpanKind.TAG][:2]
        opens_then_closes = [tag.is_closing_tag for tag in tags] == [False, True]
        if opens_then_closes and tags[0].tag_name == tags[1].tag_name:
            new |= zip((tag.text for tag in tags), self._invent.tags(), strict=True)
        return _with_spans(source, new), _with_spans(target, new)

    def _insert(self, invent: Callable[[], str], source: Cut, target: Cut) -> Pair:
        """Puts the same made-up text into source and target, next to or instead of a chosen word.

        Each side is given as three parts: the text before that word, the word, and the text after
        it.
        """
        new = invent()
        # In a form, {0} to {2} are the three parts of a cut, and {3} is the new text.
        forms = ["{0}{3}{2}", "{0}{1} {3}{2}", "{0}{3} {1}{2}"]
        if len(source[0].split()) == len(target[0].split()) <= 1:  # "A man" becomes a name.
            forms += ["{3}{2}"] * 2
        form = self._rng.choice(forms)
        return form.format(*source, new), form.format(*target, new)

    def _with_emoji(self, source: Cut, target: Cut) -> Pair:
        form = self._rng.choice(["{0}{1} {3}{2}", "{0}{1}{2} {3}", "{3} {0}{1}{2}"])
        emoji = self._invent.emoji()
        return form.format(*source, emoji), form.format(*target, emoji)

    def _in_tags(self, source: Cut, target: Cut) -> Pair:
        form = self._rng.choice(["{0}{3}{1}{4}{2}", "{0}{3}{1}{4}{2}", "{3}{0}{1}{2}{4}"])
        tags = self._invent.tags()
        return form.format(*source, *tags), form.format(*target, *tags)

    def _with_the_target_word(self, source: Cut, target: Cut) -> Pair:
        """Replaces a word of the source sentence by its translation from the target sentence.

        "a red car" might become "a rotes car". This teaches the model to copy a word that is
        already in the target language, as when a user's glossary puts a required translation into
        the source.
        """
        return source[0] + target[1] + source[2], "".join(target)

    def _words_alone(self, source: Cut, target: Cut) -> Pair:
        """Reduces a sentence pair to one word and its translation, to teach one-word inputs."""
        if self._rng.random() < 0.5:
            return source[1], target[1]
        return source[1].title(), target[1].title()


def _with_spans(text: str, new: dict[str, str]) -> str:
    spans = find_spans(text) if new else []
    return interleave(between(text, spans), (new.get(span.text, span.text) for span in spans))
