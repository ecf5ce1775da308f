"""Models as JSON files. docs/model-file.md describes the format."""

from mixwell.storage.documents import FORMAT_VERSION, result_from, to_document
from mixwell.storage.loading import from_document, load
from mixwell.storage.text import dumps, read_document, save

__all__ = [
    "FORMAT_VERSION",
    "dumps",
    "from_document",
    "load",
    "read_document",
    "result_from",
    "save",
    "to_document",
]
