"""Decoding with CTranslate2 called directly, on the model that the run has exported for it."""

import ctranslate2

from benchmarks.peers import decoding, machine
from tfm_paper.config import Config
from tfm_paper.storage.run_dir import RunDir


def build_search(config: Config, vocabulary: decoding.Vocabulary) -> decoding.Search:
    translator = ctranslate2.Translator(RunDir(config.model_dir).ctranslate2, machine.device())

    def search(sources: list[list[int]]) -> list[list[int]]:
        results = translator.translate_batch(
            [vocabulary.id_to_piece(ids) for ids in sources],
            beam_size=config.beam_size,
            length_penalty=config.alpha,
        )
        return [vocabulary.piece_to_id(result.hypotheses[0]) for result in results]

    return search


if __name__ == "__main__":
    decoding.translate(build_search)
