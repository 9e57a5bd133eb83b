"""Reads Parquet files, in which Hugging Face stores its datasets."""

import contextlib
from collections.abc import Iterator

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import records
from tfm_paper.errors import UserError, require_extra
from tfm_paper.text.characters import truncate

_ROWS_AT_ONCE = 4_096


def recognizes(path: str) -> bool:
    """Tells whether a file starts as a Parquet file does."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"
    return False


def read(path: str, reading: Reading) -> PairFile:
    """Returns a Parquet file's sentence pairs, which are read from disk as they are iterated."""
    require_extra("formats", "pyarrow")
    return records.to_pairs(_records(path), path, reading)


def _records(path: str) -> Iterator[records.Record]:
    """Yields each row of a Parquet file as (row number from 1, texts by column name)."""
    import pyarrow.parquet

    try:
        # With a buffer, a large row group is not read at once.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = (
                row
                for batch in file.iter_batches(_ROWS_AT_ONCE)
                for row in batch.to_pylist(maps_as_pydicts="lossy")
            )
            yield from enumerate((dict(records.fields(row)) for row in rows), 1)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(
            f"{path} is a damaged or incomplete Parquet file ({truncate(str(error))}). "
            "Fetch it again."
        ) from error
