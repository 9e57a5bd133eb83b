"""One sentence followed through a trained model."""

import html
import os
import threading
from dataclasses import dataclass, field, replace

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.explain import page
from tfm_paper.explain.embeddings import Embeddings, Neighbour, checked_text
from tfm_paper.explain.trace import Beam, Finished, Trace
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files
from tfm_paper.text.case import Recaser, in_capitals, is_in_capitals
from tfm_paper.text.tokenizer import Tokenizer


@dataclass(frozen=True, repr=False)
class Explanation(Trace):
    """The model's own numbers for one sentence. A notebook displays it as an interactive page.

    The arrays are those of the best translation: row i of the decoder reads `decoder_pieces[i]`
    and predicts `finished[0].pieces[i]`.
    """

    config: Config
    text: str
    translation: str
    source_ids: list[int]  # With EOS.
    source_pieces: list[str]
    decoder_ids: list[int]  # The translation, shifted right behind BOS.
    decoder_pieces: list[str]
    steps: list[list[Beam]]  # The beams before each step of the search.
    finished: list[Finished]  # Best first.
    loops_banned: bool = False  # Whether this is a second search, because the first one looped.
    neighbours: dict[str, list[Neighbour]] = field(default_factory=dict)  # Of each of the pieces.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one HTML file that needs no network and no other file."""
        files.write(os.path.expanduser(path), page.render(self).encode())

    def __repr__(self) -> str:
        return f"<Explanation of {self.text!r} → {self.translation!r}>"

    def _repr_html_(self) -> str:
        # In a sandbox, the page's styles and scripts cannot meet the notebook's, or another page's.
        return (
            '<iframe sandbox="allow-scripts" title="Inside the Transformer" '
            'style="width:100%;height:800px;border:1px solid #ddd" '
            f'srcdoc="{html.escape(page.render(self))}"></iframe>'
        )


def explain(
    model_dir: str | os.PathLike[str],
    text: str,
    *,
    beam_size: int | None = None,
    alpha: float | None = None,
    stop_loops: bool | None = None,
    recase: bool | None = None,
) -> Explanation:
    """Translates `text` as one sentence, and returns what happened inside the model.

    The search settings default to the run's own, as they do in `translate`.
    """
    text = checked_text(text, "--text")
    run = TrainedRun.open(
        model_dir, beam_size=beam_size, alpha=alpha, stop_loops=stop_loops, recase=recase
    )
    if (pieces := len(source_ids(run.tokenizer, run.config.recase, text))) > run.config.max_length:
        raise UserError(
            f"--text has {pieces:,} pieces, and this model takes {run.config.max_length} at once. "
            "Explain one sentence at a time."
        )
    return Explainer(run).explain(text)


def source_ids(tokenizer: Tokenizer, recase: bool, text: str) -> list[int]:
    """Returns what the encoder reads."""
    plain = tokenizer.normalize(text)
    return tokenizer.encode(Recaser(tokenizer)(plain) if recase else plain)


class Explainer:
    """A loaded model that explains one sentence after another, for any number of threads."""

    def __init__(self, run: TrainedRun) -> None:
        from tfm_paper.explain.search_steps import Follower

        self.run, self.embeddings, self._model = run, Embeddings(run), run.load_model()
        self._follower = Follower(self._model, run.tokenizer, run.config)
        self._layers = threading.Lock()  # `record` hears every eager call of them.

    def explain(self, text: str) -> Explanation:
        from tfm_paper.explain.recording import record

        tokenizer, config = self.run.tokenizer, self.run.config
        source = source_ids(tokenizer, config.recase, text)
        with self._layers:
            state = self._follower.encode(source)
        steps, finished, loops_banned = self._follower.follow(source, state)
        decoder_input = tokenizer.decoder_input(tokenizer.to_ids(finished[0].pieces))
        with self._layers:
            trace = record(self._model, source, decoder_input)
        translation = finished[0].text or text  # As in `translate`, for a model that wrote spaces.
        if config.recase and is_in_capitals(text):
            translation = in_capitals(translation)
        return Explanation(
            **vars(trace),
            config=replace(config, vocab_size=len(tokenizer)),
            text=text,
            translation=translation,
            source_ids=source,
            source_pieces=tokenizer.to_pieces(source),
            decoder_ids=decoder_input,
            decoder_pieces=tokenizer.to_pieces(decoder_input),
            steps=steps,
            finished=finished,
            loops_banned=loops_banned,
            neighbours=self.embeddings.around([*source, *decoder_input]),
        )
