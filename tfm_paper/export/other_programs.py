"""What the exports for other programs share: a model that those can express, and a folder."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator

from tfm_paper.config.settings import DROPOUTS, ModelConfig
from tfm_paper.errors import UserError
from tfm_paper.storage import files

# The model settings that every such export handles.
SIZES = (
    *("vocab_size", "max_length", "num_layers", "encoder_layers", "decoder_layers", "d_model"),
    *("d_ff", "num_heads", "d_k", "d_v", *DROPOUTS),
)


def check_expressible(config: ModelConfig, program: str, handled: Collection[str]) -> None:
    """A setting that is not `handled` must have its default. So a new one starts as refused."""
    reasons = [
        f"it has no --{name}={getattr(config, name)}"
        for name, default in ModelConfig.defaults().items()
        if name not in handled and getattr(config, name) != default
    ]
    if not config.key_dim == config.value_dim == config.d_model / config.num_heads:
        reasons.append(
            "its heads need d_k = d_v = d_model / h, and this run has "
            f"d_k = {config.key_dim}, d_v = {config.value_dim}, "
            f"d_model = {config.d_model} and h = {config.num_heads}"
        )
    if reasons:
        raise UserError(
            f"{program} cannot express the model: {'; '.join(reasons)}. Use --format=saved_model."
        )


def output_folder(output: str, default: str, *marks: str) -> str:
    """Refuses a folder that holds anything but an earlier export, which has the files `marks`."""
    folder = os.path.expanduser(output).rstrip("/") or default
    names = files.list_dir(folder)
    if os.path.isfile(folder) or (names and not {*marks} <= {*names}):
        raise UserError(f"{folder} exists, and is not an export. Give --output a new folder.")
    return folder


@contextlib.contextmanager
def replacing(folder: str, weights_file: str) -> Iterator[str]:
    """Yields an empty local folder, whose files then take the place of an earlier export's."""
    if files.is_remote(folder):  # An object store cannot rename a folder at one stroke.
        with tempfile.TemporaryDirectory() as draft:
            yield draft
            names = sorted(files.list_dir(draft), key=lambda name: name == weights_file)
            files.write_together((f"{folder}/{n}", files.read(f"{draft}/{n}")) for n in names)
        return
    parent, name = os.path.split(folder := os.path.realpath(folder))
    files.make_dirs(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=f".{name}-") as scratch:
        draft, old = os.path.join(scratch, "new"), os.path.join(scratch, "old")
        os.mkdir(draft)
        yield draft
        if others := set(files.list_dir(folder)) - set(files.list_dir(draft)):
            raise UserError(
                f"{folder} also holds {', '.join(sorted(others))}, which a new export would "
                "delete. Move that away, or give --output a new folder."
            )
        if os.path.exists(folder):
            os.rename(folder, old)
        os.rename(draft, folder)
