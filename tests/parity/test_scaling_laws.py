import numpy as np
import pandas as pd

from icml25.papers.scaling_laws import baselines, families, method
from icml25.papers.scaling_laws.checkpoints import one_run_a_size, target_rows, training_rows
from parity_cases import check, each_case, local_file

FAMILY_OF_FILE = {"gpt3_extracted.csv": "GPT-3", "opt_trajectories.csv": "OPT, perplexity"}


def score(law, test):
    predicted = law(test.N, test.D)
    return {"predicted": predicted, "are": method.are(predicted, test.loss)}


def law(N, D, params):
    return {"loss": method.from_logs(*params)(N, D)}


def relative_error(predicted, target):
    signed = method.relative_errors(predicted, target).mean()
    return {"are": method.are(predicted, target), "signed": signed}


def one_model(train, test, a, alpha):
    fitted = method.fit_one_model(one_run_a_size(**train), a, alpha)
    params = [np.log(fitted.B), np.log(fitted.E), fitted.beta]
    return score(fitted, one_run_a_size(**test)) | {"params_b_e_beta": params}


def best_seen(train, test):
    return score(baselines.best_seen(one_run_a_size(**train)), one_run_a_size(**test))


def runners(solver):
    def fit(N, D, loss, min_tokens, max_fraction):
        family = one_run_a_size(N, D, loss)
        train, test = training_rows(family, None, min_tokens, max_fraction), target_rows(family)
        fitted = solver(family[train])
        logs = np.log([fitted.A, fitted.B, fitted.E])
        return score(fitted, family[test]) | {
            "train_rows": np.flatnonzero(train),
            "test_rows": np.flatnonzero(test),
            "params_a_b_e_alpha_beta": [*logs, fitted.alpha, fitted.beta],
            "train_are": score(fitted, family[train])["are"],
        }

    def real(file, n_train_sizes, min_tokens):
        path = local_file(file)
        family = families.from_table(FAMILY_OF_FILE[path.name], pd.read_csv(path))
        train = family[training_rows(family, family.sizes[:n_train_sizes], min_tokens)]
        test = family[target_rows(family)]
        return score(solver(train), test) | {"n_train": len(train), "n_test": len(test)}

    others = law, relative_error, one_model, best_seen
    return {runner.__name__.replace("_", "-"): runner for runner in (fit, real, *others)}


@each_case("scaling-laws")
def test_case(case):
    for solver in (method.fit_law, baselines.fit_as_published):
        check(case, runners(solver))
