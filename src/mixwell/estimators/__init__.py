"""The Python front end: scikit-learn's conventions around specs and results."""
