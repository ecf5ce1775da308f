"""The cost of one EM iteration: the slope between a short and a long fit from the same start."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import softmax
from sklearn import mixture
from studenttmixture import EMStudentMixture

import mixwell
from benchmarks.timing import best_time, clusters, print_table

CASES = {
    "272 x 2": (272, 2, 2, "full"),
    "1d": (1_000_000, 1, 3, "full"),
    "2d": (1_000_000, 2, 8, "full"),
    "8d": (500_000, 8, 16, "full"),
    "32d": (100_000, 32, 16, "full"),
    "128d": (30_000, 128, 8, "full"),
    "diag": (200_000, 39, 64, "diag"),
}
SHAPES = [
    *((200_000, d, 8, "full") for d in (3, 5, 13, 20)),
    (40_000, 64, 8, "full"),
    (10_000, 300, 4, "full"),
    (200_000, 8, 2, "full"),
    (20_000, 8, 512, "full"),
    (100_000, 16, 16, "tied"),
    (20_000, 128, 16, "tied"),
    (100_000, 16, 16, "spherical"),
    (20_000, 300, 64, "diag"),
]
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "column-major": np.asfortranarray,
    "pandas": pd.DataFrame,
}


def slope(fit, budget=0.4):
    """Seconds for one more step of `fit(steps)`."""
    short = best_time(lambda: fit(2), 2)
    extra = int(np.clip(budget / (short / 3), 3, 500))
    return (best_time(lambda: fit(2 + extra), 2, warm=False) - short) / extra


def textbook(estimator, X, size, kind, **settings):
    """`fit(steps)` from a start that every library can be given."""
    n = X.shape[1]
    units = {"full": np.tile(np.eye(n), (size, 1, 1)), "tied": np.eye(n)}
    units |= {"diag": np.ones((size, n)), "spherical": np.ones(size)}
    start = {
        "weights_init": np.full(size, 1 / size),
        "means_init": np.nan_to_num(np.asarray(X)[:size]) / 2,
        "precisions_init": units[kind],
    }
    if estimator is not mixture.GaussianMixture:
        settings["accelerate"] = False
    settings |= start | {"covariance_type": kind, "tol": 0, "reg_covar": 1e-6}
    return lambda steps: estimator(size, max_iter=steps, **settings).fit(X)


def matrix_product_rate():
    a = np.random.default_rng(0).standard_normal((2000, 2000))
    return 2 * 2000**3 / best_time(lambda: a @ a)


def operations(n_rows, n, size, kind):
    """Floating-point operations of a pass: distances, moments and a polynomial exponential."""
    quadratic = 4 * n if kind in ("diag", "spherical") else 2 * n * (n + 1)
    return n_rows * size * (quadratic + 4 * n + 30)


def against_scikit_learn(X, size, kind):
    ours = textbook(mixwell.GaussianMixture, X, size, kind)
    theirs = textbook(mixture.GaussianMixture, X, size, kind, init_params="random_from_data")
    tolerance = 1e-2 if np.asarray(X).dtype == np.float32 else 1e-7
    np.testing.assert_allclose(ours(2).means_, theirs(2).means_, atol=tolerance)
    peer, own = slope(theirs), slope(ours)
    return peer * 1e3, own * 1e3, peer / own


def gaussian_rows():
    rate = matrix_product_rate()
    for name, (n_rows, n, size, kind) in CASES.items():
        X = clusters(n_rows, n, size)[0]
        peer, own, ratio = against_scikit_learn(X, size, kind)
        limit = operations(n_rows, n, size, kind) / rate * 1e3
        student = slope(textbook(mixwell.StudentMixture, X, size, kind)) * 1e3
        yield name, f"{n_rows:,}, {n}, {size}", peer, own, ratio, limit, own / limit, student / own


def shape_rows():
    for n_rows, n, size, kind in SHAPES:
        X = clusters(n_rows, n, size)[0]
        yield f"{n_rows:,}, {n}, {size}", kind, *against_scikit_learn(X, size, kind)
    X = clusters(200_000, 8, 16)[0]
    for name, form in FORMS.items():
        yield "200,000, 8, 16", name, *against_scikit_learn(form(X), 16, "full")
    for n_rows, n in ((200_000, 8), (50_000, 32)):
        X, labels = clusters(n_rows, n, 16, separation=60)
        X[:16] = [2 * X[labels == k].mean(axis=0) for k in range(16)]  # the start halves them
        yield f"{n_rows:,}, {n}, 16", "far apart", *against_scikit_learn(X, 16, "full")


def gap_rows():
    for n_rows, n in ((200_000, 8), (50_000, 32)):
        X = clusters(n_rows, n, 8)[0]
        gapped = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
        whole, holed = (slope(textbook(mixwell.GaussianMixture, x, 8, "full")) for x in (X, gapped))
        yield f"{n_rows:,}, {n}, 8", whole * 1e3, holed * 1e3, holed / whole


def student_row(n_rows, n, size):
    """With the degrees of freedom fixed at 4, which is studenttmixture's default."""
    X = clusters(n_rows, n, size)[0]
    ours = textbook(mixwell.StudentMixture, X, size, "full", dofs_init=4, fixed=("dofs",))
    unit = np.repeat(np.eye(n)[..., None], size, axis=2)

    def theirs(steps):
        peer = EMStudentMixture(size, tol=1e-300, max_iter=steps)
        start = X[:size] / 2, unit.copy(), np.full(size, 1 / size), unit.copy()
        peer.initialize_params = lambda *_: start
        return peer.fitting_restart(X, 0)[2]

    # Its scale matrices take another step toward the same fixed point, so later steps differ.
    np.testing.assert_allclose(ours(1).means_, theirs(1), atol=1e-7)
    peer, own = slope(theirs), slope(ours)
    return f"{n_rows:,}, {n}, {size}", peer * 1e3, own * 1e3, peer / own


def plain_multinomial(X, probabilities, steps):
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(steps):
        resp = softmax(X @ np.log(probabilities + 1e-300).T + np.log(weights), axis=1)
        counts = (X.T @ resp).T
        weights, probabilities = resp.mean(axis=0), counts / counts.sum(axis=1, keepdims=True)
    return probabilities


def multinomial_row(n_rows, n, size, trials):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n, 5.0), size)
    words = np.vstack([rng.choice(n, (n_rows // size, trials), p=topic) for topic in topics])
    words = rng.permutation(words)
    cells = np.repeat(np.arange(len(words)), trials), words.ravel()
    X = scipy.sparse.csr_array((np.ones(words.size), cells), (len(words), n))
    X = X if n > 1000 else X.toarray()
    start = (topics + rng.dirichlet(np.full(n, 5.0), size)) / 2
    settings = {"weights_init": np.full(size, 1 / size), "probabilities_init": start}

    def ours(steps):
        model = mixwell.MultinomialMixture(size, tol=0, accelerate=False, max_iter=steps)
        return model.set_params(**settings).fit(X).probabilities_

    np.testing.assert_allclose(ours(2), plain_multinomial(X, start, 2), atol=1e-9)
    peer, own = slope(lambda steps: plain_multinomial(X, start, steps)), slope(ours)
    return f"{n_rows:,}, {n:,}, {size}", peer * 1e3, own * 1e3, peer / own


def main():
    shape, times = "N, D, K", ["scikit-learn, ms", "mixwell, ms", "speed-up"]
    limits = ["limit, ms", "over the limit", "Student-t over Gaussian"]
    print_table("One Gaussian iteration", ["case", shape, *times, *limits], gaussian_rows())
    print_table("Other shapes and inputs", [shape, "form", *times], shape_rows())
    print_table("10% of cells missing", [shape, "complete, ms", "gaps, ms", "cost"], gap_rows())
    students = (student_row(*case) for case in ((272, 2, 2), (200_000, 2, 8), (100_000, 8, 16)))
    print_table("One Student-t iteration", [shape, "studenttmixture, ms", *times[1:]], students)
    counts = (1_000_000, 4, 3, 20), (200_000, 100, 16, 50), (100_000, 20_000, 20, 100)
    header = [shape, "NumPy and SciPy, ms", *times[1:]]
    print_table("One multinomial iteration", header, (multinomial_row(*c) for c in counts))
