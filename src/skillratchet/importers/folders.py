"""Reading the files of a result folder, and hashing all that is read."""

import hashlib
from pathlib import Path
from typing import Any

from skillratchet.contracts import limits
from skillratchet.formats.json_text import json_lines, parse_json
from skillratchet.formats.text import check_size, decode, read_bytes


class Folder:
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
