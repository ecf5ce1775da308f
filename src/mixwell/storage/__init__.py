"""Models as JSON files. docs/model-file.md describes the format."""

from mixwell.storage.clusters import clustering_in as clustering_in
from mixwell.storage.documents import FORMAT_VERSION as FORMAT_VERSION
from mixwell.storage.documents import result_from as result_from
from mixwell.storage.documents import to_document as to_document
from mixwell.storage.loading import from_document as from_document
from mixwell.storage.loading import load as load
from mixwell.storage.text import dumps as dumps
from mixwell.storage.text import read_document as read_document
from mixwell.storage.text import save as save
