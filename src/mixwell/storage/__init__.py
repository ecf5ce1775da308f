"""Models as JSON files. docs/model-file.md describes the format."""

from mixwell.storage.documents import FORMAT_VERSION, from_document, to_document
from mixwell.storage.text import dumps, load, read_document, save

__all__ = [
    "FORMAT_VERSION",
    "dumps",
    "from_document",
    "load",
    "read_document",
    "save",
    "to_document",
]
