"""How many bits a set's 16-bit files really use. Cameras fill 10, 12 or 14 of them."""

from collections.abc import Iterable
from pathlib import Path

from plantbench.data.account import Account, some_of
from plantbench.data.images import for_each_image, peak

DARK = 1 / 16  # of the set's white


def depth_of(root: Path, files: Iterable[str], account: Account) -> int | None:
    """One depth for all, so that a dark image stays dark. None if no file has 16 bits."""
    wanted = [file for file in dict.fromkeys(files) if not file.lower().endswith((".jpg", ".jpeg"))]
    found = zip(wanted, for_each_image(lambda file: peak(root / file), root, wanted), strict=True)
    if not (peaks := {file: value for file, value in found if value is not None}):
        return None
    depth = next(bits for bits in (8, 10, 12, 14, 16) if max(peaks.values()) < 2**bits)
    account.read.append(
        f"Its {len(peaks):,} images of 16 bits use {depth}, and are scaled by that."
    )
    if dark := [file for file, value in peaks.items() if value < DARK * 2**depth]:
        account.read.append(f"At that scale these are nearly black: {some_of(dark)}.")
    return depth
