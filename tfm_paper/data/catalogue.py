"""Lists the public corpora that `--dataset` can download, with their URLs and checksums."""

import os

import platformdirs

from tfm_paper.config.settings import CorpusConfig
from tfm_paper.data.downloads import Download, obtain
from tfm_paper.errors import UserError
from tfm_paper.text.languages import language_code

Sides = tuple[list[str], list[str]]  # A set's source files, and its target files.

LANGUAGES = {"multi30k": ("en", "de", "fr"), "wmt14": ("en", "de")}

MULTI30K_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/"
)
MULTI30K_SHA256 = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
}

WMT_URL = "https://www.statmt.org/"
# The checksums that TensorFlow Datasets records for the training sets, and sacreBLEU for the rest.
WMT_CHECKSUMS = {
    "wmt13/training-parallel-europarl-v7.tgz": (
        "sha256:0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7"
    ),
    "wmt13/training-parallel-commoncrawl.tgz": (
        "sha256:c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5"
    ),
    "wmt14/training-parallel-nc-v9.tgz": (
        "sha256:cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485"
    ),
    "wmt13/test.tgz": "md5:48eca5d02f637af44e85186847141f67",
    "wmt14/test-full.tgz": "md5:a8cd784e006feb32ac6f3d9ec7eb389a",
}


def check_languages(config: CorpusConfig) -> None:
    """Raises an error unless the chosen dataset has both of the run's languages."""
    known = LANGUAGES[config.dataset]
    if len(set(_languages(config)) & set(known)) != 2:
        raise UserError(
            f"--dataset={config.dataset} has no --source_lang={config.source_lang} with "
            f"--target_lang={config.target_lang}. Choose two of: {', '.join(known)}."
        )


def is_complete(config: CorpusConfig) -> bool:
    """Tells whether all the files of the chosen dataset are on the disk already."""
    return all(item.is_in(_folder(config)) for items in _downloads(config) for item in items)


def fetch(config: CorpusConfig) -> list[Sides]:
    """Returns the files of the training, validation and test sets, downloading missing ones."""
    folder = _folder(config)
    sets = _downloads(config)
    obtain([item for items in sets for item in items], folder)
    paths = [[path for item in items for path in item.paths(folder)] for items in sets]
    return [(files[0::2], files[1::2]) for files in paths]


def _languages(config: CorpusConfig) -> tuple[str, str]:
    return language_code(config.source_lang), language_code(config.target_lang)


def _folder(config: CorpusConfig) -> str:
    cache = os.path.join(platformdirs.user_cache_dir("tfm-paper"), config.dataset)
    return os.path.expanduser(config.data_dir) or cache


def _downloads(config: CorpusConfig) -> list[list[Download]]:
    """Returns three lists of downloads: for `--dataset`'s training, validation and test sets.

    Within each list, the text files alternate between the source and the target language.
    """
    languages = _languages(config)
    return _multi30k(*languages) if config.dataset == "multi30k" else _wmt14(*languages)


def _multi30k(source: str, target: str) -> list[list[Download]]:
    return [
        [
            Download(MULTI30K_URL + name, "sha256:" + MULTI30K_SHA256[name])
            for name in (f"{stem}.{source}.gz", f"{stem}.{target}.gz")
        ]
        for stem in ("train", "val", "test_2016_flickr")
    ]


def _wmt14(source: str, target: str) -> list[list[Download]]:
    def archive(name: str, member: str) -> Download:
        members = (member.format(source, side="src"), member.format(target, side="ref"))
        return Download(WMT_URL + name, WMT_CHECKSUMS[name], members)

    return [
        [
            archive("wmt13/training-parallel-europarl-v7.tgz", "training/europarl-v7.de-en.{}"),
            archive("wmt13/training-parallel-commoncrawl.tgz", "commoncrawl.de-en.{}"),
            archive("wmt14/training-parallel-nc-v9.tgz", "training/news-commentary-v9.de-en.{}"),
        ],
        [archive("wmt13/test.tgz", "test/newstest2013-src.{}.sgm")],
        [archive("wmt14/test-full.tgz", "test-full/newstest2014-deen-{side}.{0}.sgm")],
    ]
