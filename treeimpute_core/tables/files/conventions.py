"""What reading a text file settled, kept so that later files are read alike."""

from typing import Literal

from pydantic import BaseModel

Decimal = Literal[".", ","]
Meaning = Literal["gap", "label"]


class Conventions(BaseModel, frozen=True):
    """Unlike options, these give way to a file that is plainly written otherwise."""

    separator: str | None = None
    decimal: Decimal | None = None
    date_formats: dict[str, str] = {}
    words: dict[str, dict[str, Meaning]] = {}  # per column, cells such as NA, with their quotes
