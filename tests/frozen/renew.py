"""Renews frozen outputs whose change is meant: python -m tests.frozen.renew Erase/train ...

Say in CHANGELOG.md what has changed. Stored pipelines, indexes and shards are never renewed.
"""

import sys

import numpy as np

import explorer as ex
from tests.frozen.digest import DIGESTS, PIPELINES, digest, frozen_results, frozen_samples


def renew(case, data):
    name, mode = case.rsplit("/", 1)
    digests = dict(np.load(DIGESTS[name]))
    for n, result in enumerate(frozen_results(ex.Pipeline.from_dict(PIPELINES[name]), mode, data)):
        assert f"{case}/{n}" in digests, f"{case} is not frozen"
        digests[f"{case}/{n}"] = digest(result)
    np.savez_compressed(DIGESTS[name], **digests)


if __name__ == "__main__":
    samples = frozen_samples()
    for case in sys.argv[1:]:
        renew(case, samples)
