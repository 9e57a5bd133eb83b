"""Stores a pretrained model's vocabulary files as one zip archive, a run's `vocab.model`."""

import io
import zipfile
from collections.abc import Mapping


def pack(files: Mapping[str, bytes]) -> bytes:
    """Returns an archive of the files, which is the same whenever they are the same."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # A bare `ZipInfo` has no date.
    return buffer.getvalue()


def unpack(serialized: bytes) -> dict[str, bytes]:
    """Returns an archive's files by name, or `{}` if the bytes are a plain SentencePiece model."""
    if not serialized.startswith(b"PK"):  # A zip archive starts so, and no SentencePiece model.
        return {}
    with zipfile.ZipFile(io.BytesIO(serialized)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
