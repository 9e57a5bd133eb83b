"""Typographic punctuation that pretrained vocabularies often lack, and its ASCII equivalents."""

_MARKS_BY_ASCII = {
    "'": "‘’‚‛´′‹›",
    '"': "“”„‟«»《》「」『』″",
    "-": "‐‑‒–—―−━",
    ".": "。",
    ",": "、",
    "[": "【",
    "]": "】",
}
ASCII_MARKS = {mark: plain for plain, marks in _MARKS_BY_ASCII.items() for mark in marks}
