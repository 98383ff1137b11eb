"""Finished samples on disk, a line each, so that a batch that was killed can go on."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stratum.errors import InputError
from stratum.io.output import check_destination, write_text

FORMAT = "stratum-checkpoint"


class Checkpoint:
    """A file of finished samples. Its first line has digests of all that they depend on."""

    def __init__(self, path: str | Path, digests: Mapping[str, str]) -> None:
        check_destination(path)
        self.path, self.header = Path(path), {"format": FORMAT, "digests": dict(digests)}

    def finished(self) -> dict[str, Any]:
        if not self.path.exists():
            return {}
        content = self.path.read_bytes()
        *lines, unfinished = content.split(b"\n")
        try:
            header, *samples = map(json.loads, lines)
            before = header["digests"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.path} is not a checkpoint, or is damaged; move it away"
            ) from None
        now: Any = self.header["digests"]
        if changed := [name for name in now | before if now.get(name) != before.get(name)]:
            raise InputError(
                f"{self.path} is from a batch with other inputs (changed: {', '.join(changed)}); "
                "restore them to resume, or delete that file to start again"
            )
        # A kill can leave half a line.
        os.truncate(self.path, len(content) - len(unfinished))
        return dict(samples)

    def add(self, sample: str, result: Any) -> None:
        if not self.path.exists():
            write_text(json.dumps(self.header) + "\n", self.path)
            self.path.chmod(0o600)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([sample, result], default=lambda array: array.tolist()) + "\n")
