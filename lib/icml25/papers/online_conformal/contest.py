"""Every method on one stream, each tuned as the authors tune it.

LQT and SQT+AR are tuned on the validation part. The other baselines are tuned on the test part
itself, which favours them.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import product

import numpy as np

from icml25.papers.online_conformal import baselines, scorecasts
from icml25.papers.online_conformal.method import (
    ORDERS,
    RATES,
    SCHEDULES,
    Tracker,
    grid,
    run_tracker,
    select,
    step_sizes,
    tune,
)

PREREGISTERED = {"fixed": Tracker(1, 200, 1e-5), "decaying": Tracker(1, 200, 1e-3, "decaying")}
PID_SCHEDULES = (*SCHEDULES, "proportional")
LONG_STREAM = 5000  # past this, the authors fit PID's forecasts to the last 200 scores


def contest(
    validation: np.ndarray, test: np.ndarray, alpha: float, *, ercot: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, Tracker]]:
    """Each method's thresholds on `test`, and LQT's settings under each schedule."""

    def best(runs: Iterable[np.ndarray]) -> np.ndarray:
        return select(runs, lambda thresholds: thresholds, test, alpha)

    trackers = PREREGISTERED if ercot else {s: tune(validation, alpha, grid(s)) for s in SCHEDULES}
    rules = [(lr, schedule) for schedule in SCHEDULES for lr in RATES]
    steps = np.array([step_sizes(lr, schedule, len(test)) for lr, schedule in rules])
    start = validation[0] if ercot else 1.0
    window = 200 if len(test) > LONG_STREAM else len(test)
    ar, theta = scorecasts.autoregression(test, window), scorecasts.theta_method(test, window)
    pid_forecasts = {
        "pi": np.zeros(len(test)),
        "pid_theta": baselines.pid_forecasts(theta, stale=True),
        "pid_ar": baselines.pid_forecasts(ar, stale=True),
        "pid_fresh": baselines.pid_forecasts(ar, stale=False),
    }
    last = scorecasts.last_score(test)
    return {
        **{f"lqt_{s}": run_tracker(test, alpha, trackers[s])[0] for s in SCHEDULES},
        "sqt_ar": best(_sqt_ar(validation, test, alpha)),
        "sqt": best(run_tracker(test, alpha, Tracker(0, 1, *rule), start)[0] for rule in rules),
        "aci": best(baselines.aci(test, alpha, steps, baselines.BURN_IN)),
        **{name: best(_pid(validation, test, alpha, f)) for name, f in pid_forecasts.items()},
        "last_sqt": best(baselines.corrected(test, last, alpha, row, 1) for row in steps),
    }, trackers


def _pid(
    validation: np.ndarray, test: np.ndarray, alpha: float, forecasts: np.ndarray
) -> Iterable[np.ndarray]:
    log = np.log(len(test))
    saturations = (0.1, 1.0, 5.0, 2 / np.pi * (np.ceil(0.01 * log) - 1 / log), 20.0)
    gains = (10.0, 100.0, max(validation.max(), test.max()), 200.0, 1000.0)
    for schedule in PID_SCHEDULES:
        steps = baselines.pid_steps(test, schedule)
        for lr, saturation, gain in product(RATES, saturations, gains):
            yield baselines.pid(test, alpha, lr * steps, saturation, gain, forecasts)


def _sqt_ar(validation: np.ndarray, test: np.ndarray, alpha: float) -> Iterable[np.ndarray]:
    def runner(scores: np.ndarray) -> Callable[[tuple[float, int, str]], np.ndarray]:
        regression = cache(lambda p: scorecasts.quantile_autoregression(scores, alpha, p))

        def run(setting: tuple[float, int, str]) -> np.ndarray:
            lr, order, schedule = setting
            steps = step_sizes(lr, schedule, len(scores))
            return baselines.corrected(scores, regression(order), alpha, steps, order)

        return run

    on_validation, on_test = runner(validation), runner(test)
    for schedule in SCHEDULES:
        yield on_test(select(product(RATES, ORDERS, [schedule]), on_validation, validation, alpha))
