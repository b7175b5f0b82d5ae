"""Sharing the cores with other commands. Nothing here imports torch, which reads these settings once, as it loads."""

from __future__ import annotations

import os

# An idle OpenMP thread spins for milliseconds by default. Beside another command it then holds the very core that its
# partner needs, at every operation. Not spinning at all would make a lone command wait for threads to wake.
BRIEF_SPINNING = {
    "GOMP_SPINCOUNT": "2000",  # GNU's, on Linux: tens of microseconds, or about what waking a thread takes
    "KMP_BLOCKTIME": "0",  # LLVM's and Intel's, which count in whole milliseconds
}


def spin_briefly() -> None:
    """For this process and those that it starts, unless the user has chosen how threads wait."""
    if os.environ.keys().isdisjoint({"OMP_WAIT_POLICY", *BRIEF_SPINNING}):
        os.environ.update(BRIEF_SPINNING)
