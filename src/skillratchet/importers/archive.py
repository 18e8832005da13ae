"""Members of a zip, stored, deflated or in Zstandard, within the limit on unpacked bytes."""

import io
import struct
import zipfile
import zlib

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal
from skillratchet.formats.text import check_size
from skillratchet.importers.interface import invalid

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAX_RATIO = 200
_SMALL = 16 * limits.MIB


class Archive:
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
        """Never yields more than one byte past the stated size, whatever the stream holds."""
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
