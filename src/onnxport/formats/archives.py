"""Unpacks the archives that models are published in. Nothing lands outside the folder given."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.detect import format_of, mistake_in
from onnxport.formats.paths import inside

MOST_MEMBERS = 100_000
# Weights hardly compress, so an archive that grows this much is a bomb.
MOST_GROWTH = 200
ALWAYS_ALLOWED_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 20
_ENCRYPTED = 1  # among the flags of a zip file's member
_TAR_MAGIC = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, KeyError, RuntimeError)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    """Some models are zip files themselves, and so are PyTorch's."""
    try:
        if not path.is_file() or format_of(path) or mistake_in(path):
            return False
        with path.open("rb") as file:
            head = file.read(262)
    except OSError:
        return False  # whoever reads it next says why
    return head.startswith(_TAR_MAGIC) or head[257:] == b"ustar" or zipfile.is_zipfile(path)


def unpack(archive: Path, folder: Path) -> None:
    room = limit = max(ALWAYS_ALLOWED_BYTES, MOST_GROWTH * archive.stat().st_size)
    try:
        for count, member in enumerate(_members(archive), 1):
            room -= member.size
            if room < 0 or count > MOST_MEMBERS:
                raise UnsupportedError(
                    f"{archive} unpacks to over {limit >> 20} MB or {MOST_MEMBERS:,} files; "
                    "if you trust it, unpack it yourself"
                )
            _extract(member, folder, archive)
    except _DAMAGE as error:
        raise InvalidModelError(f"{archive} is truncated or damaged ({error}); download it again") from error
    except OSError as error:
        raise UsageError(f"cannot unpack {archive}: {error.strerror or error}") from error


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as bundle:
            for info in bundle.infolist():
                if info.flag_bits & _ENCRYPTED:
                    raise UnsupportedError(f"{archive} needs a password; unpack it, and convert the folder")
                if not info.is_dir():
                    yield _Member(info.filename, info.file_size, partial(bundle.open, info))
        return
    if not tarfile.is_tarfile(archive) and (inner := _lone_compressed_file(archive)):
        raise UsageError(f"{archive} is one compressed file; decompress it, and convert {inner}")
    with tarfile.open(archive) as tar:
        sizes: dict[str, int] = {}
        for entry in tar:
            # A hard link is a second name for an earlier member. A symbolic one could lead anywhere.
            if entry.isfile() or entry.islnk():
                sizes[entry.name] = sizes[entry.linkname] if entry.islnk() else entry.size
                yield _Member(entry.name, sizes[entry.name], partial(tar.extractfile, entry))


def _lone_compressed_file(archive: Path) -> str | None:
    """Its name once decompressed. A damaged tar is told from it by its own name."""
    is_compressed = archive.suffix.lower() in (".gz", ".bz2", ".xz")
    return archive.stem if is_compressed and not archive.stem.lower().endswith(".tar") else None


def _extract(member: _Member, folder: Path, archive: Path) -> None:
    target = inside(folder, member.name, f"a member of {archive}")
    target.parent.mkdir(parents=True, exist_ok=True)
    source = member.open()
    assert source is not None
    with source, target.open("wb") as file:
        while block := source.read(_BLOCK_BYTES):
            file.write(block)
