import os
import secrets
import stat
from pathlib import Path

from neutrond._errors import LimitError

PathLike = str | os.PathLike[str]

MAX_REPORT_BYTES = 256 << 20
MAX_PROGRAM_BYTES = 1 << 30  # No daemon takes a larger model.
# A pipe or a device shows that it is too large only once this much is in memory.
_MAX_STREAM_BYTES = 256 << 20


def read_bounded(path: PathLike, limit: int) -> bytes:
    """Refuses a file that is too large before reading it, and an endless one at the limit."""
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        is_regular = stat.S_ISREG(status.st_mode)
        if not is_regular:
            limit = min(limit, _MAX_STREAM_BYTES)
        if status.st_size <= limit:
            data = file.read() if is_regular else file.read(limit + 1)
            if len(data) <= limit:
                return data
    raise LimitError(f"{path} is larger than the limit of {limit:,} bytes.")


def write_atomically(path: PathLike, data: bytes) -> None:
    """A failure leaves an existing file as it was. A symbolic link is written through."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        target.write_bytes(data)
        return
    draft = target.with_name(f".neutrond-{secrets.token_hex(8)}")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
