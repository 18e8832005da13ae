"""Reading the files of a result folder or zip, within the limits on size."""

import hashlib
import io
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import json_lines, parse_json
from skillratchet.base.text import check_size, decode, read_bytes
from skillratchet.importers.result_format import invalid

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAX_RATIO = 200
_SMALL = 16 * limits.MIB


class Archive:
    """A zip's members, stored, deflated or in Zstandard, within the limit on unpacked bytes."""

    def __init__(self, data: bytes, source: str) -> None:
        self._data, self._source, self._unpacked = data, source, 0
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as listing:
                # A name can recur, and its last entry is the current one.
                self.members = {info.filename: info for info in listing.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise invalid(source, "the zip is cut short or damaged. Copy it again") from None

    def read(self, name: str) -> bytes:
        info = self.members[name]
        self._unpacked += info.file_size
        check_size(self._unpacked, limits.DATA_BYTES, f"{self._source}, unpacked,")
        if self._unpacked > max(_SMALL, _MAX_RATIO * len(self._data)):
            raise Refusal(
                "limit_exceeded",
                f"{self._source} unpacks to over {_MAX_RATIO} times its size, as no real log does.",
            )
        content = self._unpack(info)
        if content is None or len(content) != info.file_size or zlib.crc32(content) != info.CRC:
            raise invalid(self._source, f"{name} in the zip is damaged or encrypted. Copy it again")
        return content

    def _unpack(self, info: zipfile.ZipInfo) -> bytes | None:
        """A member's content, never more than one byte past its stated size. None if damaged."""
        import zstandard

        try:
            _, name_size, extra_size = _LOCAL_HEADER.unpack_from(self._data, info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + name_size + extra_size
            packed = self._data[start : start + info.compress_size]
            if info.compress_type == zipfile.ZIP_DEFLATED:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, info.file_size + 1)
            if info.compress_type == _ZSTANDARD:
                reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
                return reader.read(info.file_size + 1)
        except (struct.error, zlib.error, zstandard.ZstdError):
            return None
        return packed if info.compress_type == zipfile.ZIP_STORED else None


class Folder:
    """Reads the files of a result folder, and hashes all that it reads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._digest = hashlib.sha256()
        self._size = 0

    def read(self, path: Path) -> bytes | None:
        """A file's content, or None if there is no such file."""
        if not path.exists():
            return None
        data = read_bytes(path, "invalid_report")
        self._size += len(data)
        check_size(self._size, limits.DATA_BYTES, str(self.root))
        self._digest.update(hashlib.sha256(data).digest())
        return data

    def json(self, path: Path) -> Any:
        """A file's value, or None if there is no such file."""
        if (data := self.read(path)) is None:
            return None
        return parse_json(decode(data, str(path), "invalid_report"), str(path), allow_nan=True)

    def json_lines(self, path: Path) -> list[Any]:
        text = decode(self.read(path) or b"", str(path), "invalid_report")
        return [record for _, record in json_lines(text, str(path), allow_nan=True)]

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()
