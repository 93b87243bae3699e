"""Keeps the tallies of a `ber` run on disk until it ends, so that repeating it resumes it."""

import contextlib
import hashlib
import json
import os
import time
import warnings
from dataclasses import astuple
from pathlib import Path

import numpy as np
import platformdirs

from kan2c.errors import Kan2cError
from kan2c.montecarlo.counts import Counts
from kan2c.montecarlo.tallies import Tally
from kan2c.support.digests import sealed, unsealed
from kan2c.support.output import GENERATOR, staged_file

SAVE_EVERY_S = 2.0


class Journal:
    """`run` must differ in its repr whenever the counts could."""

    def __init__(self, run: object) -> None:
        self._key = hashlib.sha256(repr([GENERATOR, np.__version__, run]).encode()).hexdigest()
        home = os.environ.get("KAN2C_STATE") or platformdirs.user_state_path("kan2c")
        self.path, self._saved_at = Path(home, f"ber-{self._key[:32]}.json"), time.monotonic()
        self.tallies: dict[str, Tally] = {}
        # A damaged or edited one is passed over: the counts can be made again.
        with contextlib.suppress(OSError):
            if (saved := unsealed(self.path.read_bytes())) and saved.get("run") == self._key:
                self.tallies = {k: Tally(n, Counts(*c)) for k, (n, c) in saved["tallies"].items()}

    def record(self, point: str, tally: Tally) -> None:
        self.tallies[point] = tally
        if time.monotonic() - self._saved_at > SAVE_EVERY_S:
            self._save()

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        tallies = {point: astuple(tally) for point, tally in self.tallies.items()}
        try:
            with staged_file(self.path) as file:
                file.write(json.dumps(sealed({"run": self._key, "tallies": tallies})).encode())
        except Kan2cError as error:
            warnings.warn(f"this run cannot be resumed (see $KAN2C_STATE): {error}", stacklevel=1)

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure and self.tallies:
            self._save()
        elif os.access(self.path, os.W_OK):
            self.path.unlink(missing_ok=True)
