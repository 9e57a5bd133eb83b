"""Fetches a corpus's files, checks them, and takes the wanted members out of archives."""

import logging
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import time
import zlib
from dataclasses import dataclass
from typing import IO

from tfm_paper.errors import UserError
from tfm_paper.progress import progress_bar

log = logging.getLogger(__name__)

RETRY_WAITS = (1, 4)  # Seconds before the second attempt, and before the third.
_TIMEOUT = 30
_SEGMENT = re.compile(rb"<seg[^>]*>(.*)</seg>")


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str  # As "sha256:…".
    members: tuple[str, ...] = ()  # Those wanted, if it is an archive.

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    def paths(self, folder: str) -> list[str]:
        """Returns where its text files are, or will be."""
        if self.members:
            return [os.path.join(folder, name.removesuffix(".sgm")) for name in self.members]
        path = os.path.join(folder, self.name)
        unpacked = path.removesuffix(".gz")
        return [unpacked if os.path.isfile(unpacked) and not os.path.isfile(path) else path]

    def is_in(self, folder: str) -> bool:
        return all(map(os.path.isfile, self.paths(folder)))


def obtain(downloads: list[Download], folder: str) -> None:
    """Brings into `folder` whatever it lacks. A file has its name only once it is whole."""
    lacking = [item for item in downloads if not item.is_in(folder)]
    absent = [item for item in lacking if not os.path.isfile(os.path.join(folder, item.name))]
    if lacking:
        try:
            os.makedirs(folder, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UserError(
                f"--data_dir={folder} lacks {lacking[0].name} or its contents, and cannot be "
                f"written to: {error.strerror}. Name another folder."
            ) from error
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
    """Returns why the last attempt failed, or nothing."""
    # These take longer to import than most runs, which download nothing, should wait.
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", item.url)
    for wait in (*RETRY_WAITS, None):
        try:
            pooch.retrieve(item.url, item.checksum, item.name, folder, downloader=_stream)
        except requests.HTTPError as error:
            failure = str(error)
        except (requests.ConnectionError, requests.Timeout):
            failure = "the server cannot be reached"
        except requests.RequestException:
            failure = "the connection broke"
        except ValueError:
            failure = "its checksum is not the published one"
        else:
            return ""
        if wait is not None:
            log.warning("%s: %s. Trying again.", item.name, failure)
            time.sleep(wait)
    return failure


def _stream(url: str, path: str, _: object) -> None:
    """A downloader for pooch that shows our progress bar, which also suits a log file."""
    import requests

    with requests.get(url, stream=True, timeout=_TIMEOUT) as response, open(path, "wb") as file:
        if not response.ok:
            raise requests.HTTPError(f"the server answered {response.status_code}")
        megabytes = int(response.headers.get("Content-Length", 0)) >> 20
        with progress_bar(posixpath.basename(url), "MB", megabytes or None) as bar:
            for block in response.iter_content(1 << 20):
                file.write(block)
                bar.update((file.tell() >> 20) - bar.n)


def _extract(item: Download, folder: str, checked: bool) -> None:
    """Copies out the named members. No name or link inside the archive decides a path."""
    import pooch

    path = os.path.join(folder, item.name)
    algorithm, _, expected = item.checksum.partition(":")
    if not checked and pooch.file_hash(path, algorithm) != expected:
        log.warning("%s does not have the published checksum. It is used as it is.", path)
    log.info("Unpacking %s", item.name)
    wanted = dict(zip(item.members, item.paths(folder), strict=True))
    try:
        with tarfile.open(path, "r:*") as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                if name in wanted and member.isfile() and (content := archive.extractfile(member)):
                    _save(content, wanted.pop(name), sgml=name.endswith(".sgm"))
                if not wanted:
                    return
        problem = f"it holds no {next(iter(wanted))}"
    except (tarfile.TarError, EOFError, zlib.error) as error:
        problem = str(error).splitlines()[0].rstrip(":")
    raise UserError(f"{path} is damaged ({problem}). Delete it, and it will be downloaded again.")


def _save(content: IO[bytes], path: str, sgml: bool) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Several runs may share a folder and start together, so each has a draft of its own.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as drafts:
        draft = os.path.join(drafts, "member")
        with open(draft, "wb") as file:
            if sgml:  # WMT's test sets are not XML. This is how sacreBLEU reads them.
                file.writelines(text + b"\n" for text in _SEGMENT.findall(content.read()))
            else:
                shutil.copyfileobj(content, file)
        os.replace(draft, path)
