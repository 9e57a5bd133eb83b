"""Downloads a corpus's files, verifies their checksums, and extracts text files from archives."""

import gzip
import logging
import os
import posixpath
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from typing import IO

from tfm_paper.data.readers import wmt
from tfm_paper.errors import UserError
from tfm_paper.progress_bar import progress_bar
from tfm_paper.storage.files import atomic_writes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    """A file or an archive to download, with its published checksum."""

    url: str
    checksum: str  # As "sha256:…".
    members: tuple[str, ...] = ()  # The files to extract, if it is an archive.

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    def paths(self, folder: str) -> list[str]:
        """Returns the paths in `folder` that this download's text files have, or will have."""
        if self.members:
            return [os.path.join(folder, name.removesuffix(".sgm")) for name in self.members]
        path = os.path.join(folder, self.name)
        unpacked = path.removesuffix(".gz")
        return [unpacked if os.path.isfile(unpacked) and not os.path.isfile(path) else path]

    def is_in(self, folder: str) -> bool:
        """Tells whether all of this download's text files are in `folder`."""
        return all(map(os.path.isfile, self.paths(folder)))


def obtain(downloads: list[Download], folder: str) -> None:
    """Downloads and extracts the files that `folder` lacks. A partial file is never left there."""
    lacking = [item for item in downloads if not item.is_in(folder)]
    absent = [item for item in lacking if not os.path.isfile(os.path.join(folder, item.name))]
    for index, item in enumerate(absent):
        if failure := _download(item, folder):
            urls = "".join(f"\n  {item.url}" for item in absent[index:])
            raise UserError(
                f"{item.name} could not be downloaded: {failure}. Try again, or fetch these files "
                f"another way and put them in {folder} (--data_dir):{urls}"
            )
    for item in lacking:
        if item.members:
            _extract(item, folder, checked=item in absent)


def _download(item: Download, folder: str) -> str:
    """Downloads a file in up to three attempts. Returns the cause of failure, or "" on success."""
    # These are slow to import, and most runs download nothing.
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", item.url)
    registry = {item.name: item.checksum}
    urls = {item.name: item.url}
    store = pooch.Pooch(folder, "", registry, urls, retry_if_failed=2)
    try:
        with progress_bar(item.name, "bytes", total=1) as bar:  # pooch sets the total.
            bar.unit_scale = True
            store.fetch(item.name, downloader=pooch.HTTPDownloader(bar, 1 << 20, timeout=30))
    except requests.HTTPError as error:
        return f"the server answered {str(error).partition(' for url')[0]}"
    except (requests.ConnectionError, requests.Timeout):
        return "the server cannot be reached"
    except requests.RequestException:
        return "the connection broke"
    except ValueError:
        return "its checksum is not the published one"
    except OSError as error:
        raise UserError(f"--data_dir={folder} cannot be written to: {error}.") from error
    return ""


def _extract(item: Download, folder: str, checked: bool) -> None:
    """Extracts the files that `item.members` names from a downloaded archive into `folder`.

    The output paths come from `item` and never from the archive, so a malicious archive cannot
    write elsewhere. `checked` says that the archive's checksum has been verified already.
    """
    import pooch

    path = os.path.join(folder, item.name)
    algorithm, _, expected = item.checksum.partition(":")
    is_published = checked or pooch.file_hash(path, algorithm) == expected
    log.info("Unpacking %s", item.name)
    places = zip(item.members, item.paths(folder), strict=True)
    wanted = {member: place for member, place in places if not os.path.isfile(place)}
    try:
        if not is_published:
            _check_is_whole(path)
            log.warning("%s is whole, but does not have the published checksum.", path)
        with tarfile.open(path, "r:*") as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                if name in wanted and member.isfile() and (content := archive.extractfile(member)):
                    _save(content, wanted.pop(name), sgml=name.endswith(".sgm"))
                if not wanted:
                    return
        problem = f"it holds no {next(iter(wanted))}"
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        problem = str(error).splitlines()[0].rstrip(":")
    raise UserError(f"{path} is damaged ({problem}). Delete it, and it will be downloaded again.")


def _check_is_whole(path: str) -> None:
    """Raises an error if an archive is corrupt. Reading it to the end makes gzip verify it."""
    with tarfile.open(path, "r:*") as archive:
        while archive.fileobj.read(1 << 20):
            pass


def _save(content: IO[bytes], path: str, sgml: bool) -> None:
    """Writes an extracted file atomically. SGML is converted to one sentence on each line."""
    folder, name = os.path.split(path)
    # Several runs may share the folder, and start together.
    with (
        atomic_writes(folder, last=name, shared=True) as draft,
        open(f"{draft}/{name}", "wb") as file,
    ):
        if sgml:  # The segments are left as they are, as sacreBLEU leaves them.
            segments = wmt.SEGMENT.findall(content.read().decode(errors="replace"))
            file.writelines(f"{text}\n".encode() for text, _ in segments)
        else:
            shutil.copyfileobj(content, file)
