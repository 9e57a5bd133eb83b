"""Takes a sentence's markup out before the model sees it, and puts it into the translation."""
