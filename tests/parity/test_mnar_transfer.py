import numpy as np

from icml25.papers.mnar_transfer import baselines, method
from parity_cases import check, each_case


def transfer(source, target, rank, clip):
    source, target = np.array(source, dtype=float), np.array(target, dtype=float)
    return {"estimate": method.transfer(source, target, rank, clip)}


def target_only(target, rank):
    return {"estimate": baselines.target_only(np.array(target, dtype=float), rank)}


KINDS = "rows-columns", "minimum-norm", "scattered", "clipped"
RUNNERS = {f"transfer-{kind}": transfer for kind in KINDS} | {"target-only": target_only}


@each_case("mnar-transfer")
def test_case(case):
    check(case, RUNNERS)
