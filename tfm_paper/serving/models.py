"""Keeps the list of models that a server serves, and chooses one for a request's languages."""

import dataclasses
import logging
from collections.abc import Sequence

import langcodes

from tfm_paper.errors import UserError
from tfm_paper.inference.glossary import Glossary, read_glossary
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import HTTPError, Json
from tfm_paper.serving.versions import Watcher
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code, script

log = logging.getLogger(__name__)

# By langcodes' measure of distance, de-AT is this close to de, and zh-Hant is farther from zh.
_MAX_DISTANCE = 10


@dataclasses.dataclass
class Model:
    """One served translation model, with its languages, its folder and its glossary."""

    watcher: Watcher  # Holds the version that is being served.
    source: str  # A language tag such as `en` or `pt-BR`, or "" if the run names no language.
    target: str
    folder: str  # The value of --model_dir.
    name: str = ""
    glossary: Glossary | None = None
    tag: str = ""  # Asks a multilingual model for `target`, as `>>fra<<` does for French.

    def with_tag(self, sentence: str) -> str:
        """Returns a sentence that starts with the target language's tag, unless it has its own."""
        if not self.tag or self.watcher.current.tokenizer.split_tag(sentence)[0]:
            return sentence
        return self.tag + sentence

    @property
    def pair(self) -> str:
        """The source and target languages as one name, such as `en-de`."""
        return f"{self.source}-{self.target}"

    def has_weights(self) -> bool:
        """Returns whether the model's folder holds a run's weights, and not only its exports."""
        return checkpoints.has_weights(RunDir(self.folder))


class Models:
    """All the models that one server serves, one for each `--model_dir`.

    The first model is the default, and `--model_name` gives its name in URLs. The others are named
    after their language pair, such as `fr-de`. In `all`, which requests choose from by language, a
    multilingual model stands once for each of its target languages.
    """

    def __init__(self, watchers: Sequence[Watcher], options: ServerOptions) -> None:
        self.by_name: dict[str, Model] = {}
        pairs: set[str] = set()
        for watcher, folder in zip(watchers, options.model_dir or [""], strict=True):
            version = watcher.current
            source = _language_tag(version.source_lang)
            target = _language_tag(version.target_lang)
            model = Model(watcher, source, target, folder)
            if self.by_name and not (source and (target or version.tokenizer.tags)):
                raise UserError(
                    f"{folder} does not name its languages, so no request could choose it. "
                    "Put source_lang and target_lang in its config.json, and export it again."
                )
            model.name = model.pair if self.by_name else options.model_name
            if model.pair in pairs or model.name in self.by_name:
                raise UserError(f"Two models would be named {model.pair}. Serve one of them.")
            pairs.add(model.pair)
            self.by_name[model.name] = model
        self.all = _one_for_each_target(list(self.by_name.values()))
        self.first = self.by_name[options.model_name]
        if options.glossary:
            self._load_glossaries(options)
        tags = [tag for model in self.all for tag in (model.source, model.target) if tag]
        self.languages = list(dict.fromkeys(tags))

    def for_request(self, fields: Json) -> Model:
        """Returns the model for the languages in a request's `source` and `target` fields.

        A server that has only one model ignores those fields.
        """
        if len(self.all) == 1:
            return self.all[0]
        source = str(fields.get("source") or "")
        target = str(fields.get("target") or "")
        return self.choose(source, target)

    def choose(self, source: str, target: str) -> Model:
        """Returns the model that best matches a language pair, or raises HTTP 400 if none is close.

        If `source` or `target` is "", any language will do for that side. If several models match
        equally well, the one that was given first with `--model_dir` is chosen.
        """

        def distance(model: Model) -> int:
            source_distance = _language_distance(source, model.source) if source else 0
            target_distance = _language_distance(target, model.target) if target else 0
            return max(source_distance, target_distance)

        nearest = min(self.all, key=distance)
        if distance(nearest) <= _MAX_DISTANCE:
            return nearest
        served = ", ".join(
            f"{model.source or 'unnamed'} to {model.target or 'unnamed'}" for model in self.all
        )
        raise HTTPError(
            400,
            f"No model translates {truncate(source or 'anything')} "
            f"to {truncate(target or 'anything')}. This server has: {served}.",
        )

    def sources_for(self, target: str = "") -> list[str]:
        """Returns the languages that the server can translate into a given target language.

        If no target is given, it returns the source languages of all the models.
        """
        models = [
            model for model in self.all if not target or is_same_language(target, model.target)
        ]
        return list(dict.fromkeys(model.source for model in models if model.source))

    def _load_glossaries(self, options: ServerOptions) -> None:
        """Reads the `--glossary` file, and gives each served model the entries for its languages.

        The file is a table, whose header names the language of each column. A file without a header
        applies only to the first model. A model that cannot use the file is logged with a warning,
        and if no model can use it, `UserError` is raised.
        """
        failures = []
        for model in self.all:
            version = model.watcher.current
            source = version.source_lang
            target = model.target if model.tag else version.target_lang
            columns = options.columns if model is self.all[0] else f"{source},{target}"
            flags = dataclasses.replace(options, columns=columns)
            try:
                terms = read_glossary(flags, source, target, options.encoding)
                model.glossary = Glossary(terms, version.tokenizer)
            except UserError as error:
                failures.append((model.pair, error))
        if len(failures) == len(self.all):
            _, first_error = failures[0]
            raise first_error
        for pair, cause in failures:
            log.warning("%s gets no glossary: %s", pair, cause)


def _one_for_each_target(models: list[Model]) -> list[Model]:
    """Returns the models, with a multilingual one replaced by a copy for each language of its tags.

    A language pair that another model was trained for is left to that model.
    """
    result = []
    taken = {model.pair for model in models if not model.watcher.current.tokenizer.tags}
    for model in models:
        # Clients ask for zh-Hans, so `>>cmn_Hans<<` must come before `>>cmn<<` and take its place.
        tags = sorted(model.watcher.current.tokenizer.tags, key=len, reverse=True)
        copies = []
        for tag in tags if model.source else ():
            target = client_code(_language_tag(tag.strip("<>")))
            copy = dataclasses.replace(model, target=target, tag=tag)
            if target and copy.pair not in taken:
                copy.name = copy.pair
                taken.add(copy.pair)
                copies.append(copy)
        # The run's own target language comes first, and so is the default.
        copies.sort(key=lambda copy: (_language_distance(model.target, copy.target), copy.target))
        result += copies or [model]
    return result


def client_code(tag: str) -> str:
    """Returns a language tag as LibreTranslate spells it: `zh-Hans` or `zh-Hant` for Chinese.

    Other tags are unchanged. Chinese always names its script because of clients such as Weblate: if
    the server offered just `zh`, Weblate would use that for Traditional Chinese too, and would
    receive Simplified Chinese.
    """
    return f"zh-{script(tag)}" if language_code(tag) == "zh" else tag


def is_same_language(requested: str, served: str) -> bool:
    """Returns whether a served language can stand in for a requested one, as `de` for `de-AT`."""
    return _language_distance(requested, served) <= _MAX_DISTANCE


def _language_tag(name: str) -> str:
    """Returns a language's standard tag: `de` for `German` or `deu`, and `pt-BR` for `pt_br`."""
    name = name[:100]  # A client can send a name of any length.
    code, _, subtags = name.replace("_", "-").partition("-")
    tag = f"{language_code(code)}-{subtags}"
    if subtags and tag.isascii() and langcodes.tag_is_valid(tag):
        return langcodes.standardize_tag(tag)
    return language_code(name)


def _language_distance(requested: str, served: str) -> int:
    """Returns how far a requested language is from a served one, where 0 means the same.

    Regional variants such as `de-AT` and `de` are close. Two different languages get a distance
    above `_MAX_DISTANCE`, the most that still counts as a match.
    """
    tag = _language_tag(requested)
    if served and language_code(tag) == language_code(served):
        return langcodes.tag_distance(tag, served)
    return _MAX_DISTANCE + 1
