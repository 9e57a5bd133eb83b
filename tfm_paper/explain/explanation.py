"""One sentence followed through a trained model."""

import html
import os
from dataclasses import dataclass, replace

from tfm_paper import storage
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.explain import page
from tfm_paper.explain.embeddings import checked_text
from tfm_paper.explain.trace import Beam, Finished, Trace
from tfm_paper.tokenizer.case import Recaser
from tfm_paper.trained_run import TrainedRun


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one HTML file that needs no network and no other file."""
        storage.write(os.path.expanduser(path), page.render(self).encode())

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
    config, tokenizer = run.config, run.tokenizer
    plain = tokenizer.normalize(text)
    source = tokenizer.encode(Recaser(tokenizer)(plain) if config.recase else plain)
    if len(source) > config.max_length:
        raise UserError(
            f"--text has {len(source):,} pieces, and this model takes {config.max_length} at once. "
            "Explain one sentence at a time."
        )

    from tfm_paper.explain.recording import record
    from tfm_paper.explain.search_steps import follow_search

    model = run.load_model()
    steps, finished = follow_search(model, tokenizer, source, config)
    decoder_input = tokenizer.decoder_input(tokenizer.to_ids(finished[0].pieces))
    return Explanation(
        **vars(record(model, source, decoder_input)),
        config=replace(config, vocab_size=len(tokenizer)),
        text=text,
        translation=finished[0].text or text,  # As in `translate`, for a model that wrote spaces.
        source_ids=source,
        source_pieces=tokenizer.to_pieces(source),
        decoder_ids=decoder_input,
        decoder_pieces=tokenizer.to_pieces(decoder_input),
        steps=steps,
        finished=finished,
    )
