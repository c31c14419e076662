"""The real files: Arena-Hard's own, the benchmarks' bootstrap statistics, and LLMFAO."""

import json

import numpy as np
import pandas as pd

from icml25.data import registry

BASELINE = "gpt-4-0314"
JUDGED = ("gpt-4-0613", "gpt-3.5-turbo-0125")
PEOPLE = "Chatbot Arena"
PEOPLE_ON_HARD = "Chatbot Arena, hard prompts"
STATISTICS = {  # each board's file, and the file that maps its names to Chatbot Arena's
    PEOPLE: ("bootstrap_stats_20k_votes.jsonl", None),
    PEOPLE_ON_HARD: ("bootstrap_stats_arena_hard_distribution_elo.jsonl", None),
    "Arena-Hard": ("bootstrap_stats_arena_hard.jsonl", "arena_to_arena_hard.json"),
    "MT-Bench": ("bootstrap_stats_mt_bench.jsonl", "arena_to_mt_bench.json"),
    "AlpacaEval LC": ("bootstrap_stats_alpaca_LC.jsonl", "alpaca_to_arena.json"),
}
VOTES = {
    "people": "llmfao_crowd-comparisons.csv",
    "GPT-4": "llmfao_gpt4-crowd-comparisons.csv",
    "GPT-3": "llmfao_gpt3-crowd-comparisons.csv",
}


def _named(*files: str | None) -> tuple[str, ...]:
    return tuple(f"arena-hard/{file}" for file in files if file)


BATTLE_FILES = _named(
    "arena_hard_battles.jsonl",
    "arena_hard_leaderboard_20240731.csv",
    *(f"answers_{model}.jsonl" for model in (BASELINE, *JUDGED)),
)
BOARD_FILES = _named(*(file for pair in STATISTICS.values() for file in pair))
LLMFAO_FILES = _named(*VOTES.values(), "llmfao_results.jsonl", "llmfao_prompts.jsonl")
PROMPT_FILES = _named("question.jsonl", "llmfao_prompts.jsonl")


def official_battles() -> pd.DataFrame:
    """The judged battles, with both answers. Strong wins are already repeated."""
    battles, answers = _lines("arena_hard_battles.jsonl"), {}
    for model in (BASELINE, *JUDGED):
        for row in _lines(f"answers_{model}.jsonl").itertuples():
            answers[model, row.uid] = row.messages[-1]["content"]["answer"]
    for side in "ab":
        keys = zip(battles[f"model_{side}"], battles["question_id"], strict=True)
        battles[f"answer_{side}"] = [answers[key] for key in keys]
    return battles


def official_scores() -> pd.DataFrame:
    """The official leaderboard, by model."""
    return pd.read_csv(registry.fetch(BATTLE_FILES[1]), index_col="model")


def boards() -> tuple[list[str], dict[str, np.ndarray]]:
    """The 20 models, and on each board their score, low, high and bootstrap variance."""
    models, found = list(_lines(STATISTICS[PEOPLE][0])["model"]), {}
    for board, (file, renaming) in STATISTICS.items():
        names = {model.lower(): model for model in models}
        if renaming:
            pairs = json.loads(registry.fetch(f"arena-hard/{renaming}").read_bytes()).items()
            outward = renaming.startswith("arena_to")
            names = {(b if outward else a).lower(): a if outward else b for a, b in pairs}
        rows = _lines(file)
        rows = rows.set_index(rows["model"].str.lower().map(names)).loc[models]
        found[board] = np.array(
            [rows["score"], rows["lower"], rows["upper"], rows["results"].map(np.var)]
        )
    return models, found


def llmfao(voter: str) -> pd.DataFrame:
    """One voter's battles on LLMFAO, with the prompt and both answers."""
    votes = pd.read_csv(registry.fetch(f"arena-hard/{VOTES[voter]}"))
    answers = _lines("llmfao_results.jsonl").set_index(["name", "prompt"])["result"]
    return pd.DataFrame(
        {
            "pair": votes["id"],
            "question_id": votes["prompt"],
            "prompt": votes["prompt"].map(easy_prompts()),
            "model_a": votes["left"],
            "model_b": votes["right"],
            "winner": votes["winner"].replace({"left": "model_a", "right": "model_b"}),
            "answer_a": answers[list(zip(votes["left"], votes["prompt"], strict=True))].to_numpy(),
            "answer_b": answers[list(zip(votes["right"], votes["prompt"], strict=True))].to_numpy(),
        }
    )


def hard_prompts() -> pd.DataFrame:
    """Arena-Hard's 500 prompts, with their topics' names as `subject`."""
    return _lines("question.jsonl").rename(columns={"cluster": "subject"})[["prompt", "subject"]]


def easy_prompts() -> pd.Series:
    """LLMFAO's 19 short prompts, by id."""
    return _lines("llmfao_prompts.jsonl").set_index("id")["text"]


def _lines(file: str) -> pd.DataFrame:
    lines = registry.fetch(f"arena-hard/{file}").read_bytes().splitlines()
    return pd.DataFrame([json.loads(line) for line in lines if line.strip()])
