import numpy as np

from icml25.papers.online_conformal import QuantileTracker, baselines, evaluation, scorecasts
from icml25.papers.online_conformal.method import Tracker, run_tracker, step_sizes
from parity_cases import check, each_case


def lqt(scores, alpha, lr, schedule, p=0, bias=1.0, q1=1.0, batch_size=1):
    scores, tracker = np.array(scores), Tracker(p, bias, lr, schedule, batch_size)
    return {
        "thresholds": run_tracker(scores, alpha, tracker, q1)[0],
        "theta_last": run_tracker(scores[:-1], alpha, tracker, q1)[1],
    }


def streaming(scores, alpha, lr, schedule, p, bias):
    tracker, thresholds = QuantileTracker(alpha, order=p, bias=bias, lr=lr, schedule=schedule), []
    for score in scores:
        thresholds.append(tracker.predict())
        tracker.update(score)
    return {"thresholds": thresholds, "theta_final": tracker.theta}


def metrics(scores, thresholds, alpha):
    return evaluation.metrics(np.array(scores), np.array(thresholds), alpha)


def aci(scores, lr, alpha, burn_in):
    steps = step_sizes(lr, "fixed", len(scores))[None]
    return {"thresholds": baselines.aci(np.array(scores), alpha, steps, burn_in)[0]}


def pid(scores, lr, alpha, Csat, KI, burn_in, proportional=False, window=None):
    scores = np.array(scores)
    steps = lr * baselines.pid_steps(scores, "proportional" if proportional else "fixed", burn_in)
    fresh = scorecasts.autoregression(scores, window) if window else np.zeros(len(scores))
    forecasts = baselines.pid_forecasts(fresh, stale=True, burn_in=burn_in)
    return {"thresholds": baselines.pid(scores, alpha, steps, float(Csat), float(KI), forecasts)}


def lobato(differences):
    return {"statistic": evaluation.self_normalised(np.array(differences))}


RUNNERS = {
    **dict.fromkeys(["sqt", "lqt", "lqt-batched"], lqt),
    **dict.fromkeys(["pi", "pid-stale"], pid),
    **{runner.__name__: runner for runner in (streaming, metrics, aci, lobato)},
}


@each_case("online-conformal")
def test_case(case):
    check(case, RUNNERS)
