"""Files that change as those of a Kubernetes Secret do."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path


def tokens_text(**secrets: str) -> str:
    """A tokens file, by tenant."""
    tables = (f'[[token]]\ntenant = "{tenant}"\nsecret = "{secret}"\n' for tenant, secret in secrets.items())
    return "format = 1\n" + "".join(tables)


class SecretMount:
    """Each file is a link through `..data`, and an update swaps only that link."""

    def __init__(self, folder: Path, files: Mapping[str, str | Path]) -> None:
        folder.mkdir()
        self._folder = folder
        self._files: dict[str, str] = {}
        self.update(files)
        for name in files:
            (folder / name).symlink_to(f"..data/{name}")

    def __truediv__(self, name: str) -> Path:
        return self._folder / name

    def update(self, files: Mapping[str, str | Path]) -> None:
        """A path stands for its contents. Files that are not named keep theirs."""
        self._files |= {
            name: new.read_text() if isinstance(new, Path) else new for name, new in files.items()
        }
        data, fresh = self._folder / "..data", Path(tempfile.mkdtemp(prefix="..", dir=self._folder))
        for name, text in self._files.items():
            (fresh / name).write_text(text)
        old = data.resolve()
        (self._folder / "..data_tmp").symlink_to(fresh.name)
        (self._folder / "..data_tmp").replace(data)
        if old.exists() and old.name != "..data":
            shutil.rmtree(old)
