"""`certify --source imdb --target mnist17`, beside one reading of its texts. Needs the IMDB and MNIST files."""

from collections.abc import Iterator
from functools import partial

from sklearn.feature_extraction.text import CountVectorizer

from art_cl import CertifySpec, run_certify
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from experiments.benchmarks.timing import Comparison, seconds_of


def run() -> Iterator[Comparison]:
    whole = seconds_of(partial(run_certify, CertifySpec(source="imdb", target="mnist17", device="cpu")))
    (task,) = load_source("imdb", data_folder()).tasks
    counting = seconds_of(partial(CountVectorizer().fit_transform, [*task.train.x, *task.test.x]))
    yield Comparison("certifying IMDB in three spaces", whole, "counting its words once", counting)
