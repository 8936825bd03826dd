"""Hashes of JSON values, and seeds from those."""

import hashlib
import json


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, allow_nan=False).encode()).hexdigest()


def seed_for(seed: int, *coordinates: str | int) -> int:
    """A seed for one purpose, the same whatever else runs, and wherever."""
    return int(digest([seed, *coordinates])[:7], 16)
