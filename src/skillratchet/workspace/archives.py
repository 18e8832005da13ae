"""Opening a zipped workspace for reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillratchet.contracts import limits
from skillratchet.contracts.errors import Refusal
from skillratchet.formats.text import check_size
from skillratchet.workspace import ledger


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A folder is itself. A zip is the one workspace in it, unpacked until the block ends."""
    if not path.is_file():
        yield path
        return
    import tempfile
    import zipfile
    import zlib

    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                check_size(size, limits.ZIPPED_WORKSPACE_BYTES, f"{path}, unpacked,")
                # zipfile drops `..` and leading slashes from names, and makes no links.
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Refusal(
                "invalid_workspace", f"{path} is neither a folder nor a sound zip ({error})."
            ) from None
        found = sorted(Path(folder).rglob(ledger.FILE), key=lambda file: len(file.parts))
        if not found or (found[1:] and len(found[1].parts) == len(found[0].parts)):
            what = "several workspaces. Unpack it, and name them" if found else f"no {ledger.FILE}"
            raise Refusal("invalid_workspace", f"{path} holds {what}.")
        yield found[0].parent
