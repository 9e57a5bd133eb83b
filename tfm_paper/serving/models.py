"""The models of one server, and which of them a request means."""

import dataclasses
import logging
from collections.abc import Sequence

import langcodes

from tfm_paper.errors import UserError
from tfm_paper.inference.glossary import Glossary, read_glossary
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import Json, Refusal
from tfm_paper.serving.versions import Watcher
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code

log = logging.getLogger(__name__)

_FARTHEST = 10  # As langcodes measures: de-AT is near enough to de, and zh-Hant is not to zh.


@dataclasses.dataclass
class Model:
    watcher: Watcher
    source: str  # Language tags, such as `en` or `pt-BR`, or "" if the run names none.
    target: str
    folder: str  # Its --model_dir.
    glossary: Glossary | None = None

    @property
    def pair(self) -> str:
        return f"{self.source}-{self.target}"

    def has_weights(self) -> bool:
        """Whether the folder is a run's with its weights, and not exports alone."""
        return checkpoints.has_weights(RunDir(self.folder))


class Models:
    """The first is the default, and has `--model_name`. The others are named by their pair."""

    def __init__(self, watchers: Sequence[Watcher], options: ServerOptions) -> None:
        self.all = [
            Model(w, _tag(w.current.source_lang), _tag(w.current.target_lang), folder)
            for w, folder in zip(watchers, options.model_dir or [""], strict=True)
        ]
        self.first, *others = self.all
        self.by_name = {options.model_name: self.first} | {model.pair: model for model in others}
        for model in others:
            if not (model.source and model.target):
                raise UserError(
                    f"{model.folder} does not name its languages, so no request could choose it. "
                    "Put source_lang and target_lang in its config.json, and export it again."
                )
            if [m.pair for m in self.all].count(model.pair) > 1 or model.pair == options.model_name:
                raise UserError(f"Two models would be named {model.pair}. Serve one of them.")
        if options.glossary:
            self._read_glossary(options)
        tags = (tag for model in self.all for tag in (model.source, model.target))
        self.languages = [*dict.fromkeys(filter(None, tags))]

    def named_by(self, fields: Json) -> Model:
        """Returns the model of `source` and `target`. With one model, they are not looked at."""
        if len(self.all) == 1:
            return self.first
        return self.choose(*(str(fields.get(name) or "") for name in ("source", "target")))

    def choose(self, source: str, target: str) -> Model:
        """Returns the first of the nearest models. A language that is not given may be any."""

        def distance(model: Model) -> int:
            pairs = (source, model.source), (target, model.target)
            return max((_distance(asked, own) for asked, own in pairs if asked), default=0)

        if distance(nearest := min(self.all, key=distance)) <= _FARTHEST:
            return nearest
        served = (f"{m.source or 'unnamed'} to {m.target or 'unnamed'}" for m in self.all)
        raise Refusal(
            400,
            f"No model translates {truncate(source or 'anything')} "
            f"to {truncate(target or 'anything')}. This server has: {', '.join(served)}.",
        )

    def sources_for(self, target: str = "") -> list[str]:
        """Returns the languages that are translated into `target`, or into any."""
        models = (
            model for model in self.all if not target or is_same_language(target, model.target)
        )
        return [*dict.fromkeys(model.source for model in models if model.source)]

    def _read_glossary(self, options: ServerOptions) -> None:
        """A table is for the pairs that its header names. Without one, it is for the first."""
        errors = []
        for model in self.all:
            version = model.watcher.current
            languages = version.source_lang, version.target_lang
            columns = options.columns if model is self.first else ",".join(languages)
            table = dataclasses.replace(options, columns=columns)
            try:
                terms = read_glossary(table, *languages, options.encoding)
                model.glossary = Glossary(terms, version.tokenizer)
            except UserError as error:
                errors.append((model.pair, error))
        if len(errors) == len(self.all):
            raise errors[0][1]
        for pair, cause in errors:
            log.warning("%s gets no glossary: %s", pair, cause)


def is_same_language(asked: str, own: str) -> bool:
    return _distance(asked, own) <= _FARTHEST


def _tag(name: str) -> str:
    """Returns `de` for `German` and `deu`, and `pt-BR` for `pt_br`."""
    code, _, rest = name[:100].replace("_", "-").partition("-")
    tag = f"{language_code(code)}-{rest}"
    if rest and tag.isascii() and langcodes.tag_is_valid(tag):
        return langcodes.standardize_tag(tag)
    return language_code(name[:100])


def _distance(asked: str, own: str) -> int:
    tag = _tag(asked)
    same = own and language_code(tag) == language_code(own)
    return langcodes.tag_distance(tag, own) if same else _FARTHEST + 1
