import base64
import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from PIL import Image
from reference import dataset

import mixwell
from mixwell.presentation.report import report


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def images(self):
        """Raises if the page links to anything but a picture that it holds itself."""
        codes = [link.removeprefix("data:image/png;base64,") for link in self.links]
        return [Image.open(io.BytesIO(base64.b64decode(code, validate=True))) for code in codes]


def test_one_file_holds_the_summary_and_the_pictures(tmp_path):
    X, labels = dataset("heights")
    selection = mixwell.select(X, n_components=[1, 2], covariance_types=["full"])
    path = tmp_path / "report.html"
    source = report(mixwell.GaussianMixture(2).fit(X), X, path, truth=labels, selection=selection)
    assert path.read_text(encoding="utf-8") == source
    page = Page(source)
    for text in ("-761.50", "94 of 114", "Chosen by BIC"):
        assert text in page.text
    assert len(page.images) == 4
    assert all(np.array(image.convert("L")).std() > 10 for image in page.images)


def test_names_and_cells_stay_text(rng):
    names = ["<script>alert(1)</script>", '"><img src=x>', "$x^$ {title}"]
    X = pd.DataFrame({names[0]: rng.normal(size=60), names[1]: rng.choice(names, 60)})
    model = mixwell.MixedMixture(2).fit(X)
    page = Page(report(model, X, title="</title><b>", truth=X[names[1]], notes=["<b>"]))
    assert not page.tags & {"script", "b"}
    assert all(name in page.text for name in [*names, "</title><b>"])
    assert len(page.images) >= 3


def test_a_model_alone_makes_a_report():
    page = Page(report(mixwell.PoissonMixture.from_parameters([0.25, 0.75], [[1], [7]])))
    assert "75.0%" in page.text
    assert len(page.images) == 1
