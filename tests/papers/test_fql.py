import itertools
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch

from icml25.errors import DataWarning, InputError, RunError
from icml25.nn.seeding import seeded
from icml25.papers.fql import FQL, bandit, baselines, experiments, lessons, maze, transitions
from icml25.papers.fql import data as cube
from icml25.papers.fql.method import Batch, FlowQ, integrate
from icml25.papers.fql.networks import Config
from icml25.papers.fql.study import STUDY
from icml25.papers.fql.training import Trainer, as_batch


def test_euler_steps_on_a_linear_field_compound():
    z = torch.tensor([[0.1], [0.9]])
    moved = integrate(lambda s, x, t: x, z, z, 10)
    assert moved.ravel().tolist() == pytest.approx([0.1 * 1.1**10, 1.0])


def test_transport_cost_is_the_best_of_all_pairings():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 2))
    costs = [((a - b[list(p)]) ** 2).sum(1).mean() for p in itertools.permutations(range(6))]
    assert bandit.transport_cost(a, b) == pytest.approx(min(costs))


@pytest.mark.parametrize("kind", [baselines.IQL, baselines.GaussianBC])
def test_an_agent_learns_the_same_alone_and_in_an_ensemble(kind):
    def agent(seed):
        with seeded(seed):
            return kind(Config(2, 2, (8,), rate=0.01, target_rate=0.5), alpha=seed)

    alone, together = Trainer([agent(3)]), Trainer([agent(1), agent(3)])
    batch = as_batch(maze.errands(200, 0))
    for _ in range(3):
        alone.update(batch)
        together.update(Batch(*(torch.stack([x.flip(0) / 2, x]) for x in batch)))
    expected, found = alone.trained()[0].state_dict(), together.trained()[1].state_dict()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@torch.no_grad()
def bandit_actions(agent):
    with seeded(1):
        return agent.act(torch.zeros(400, 1)).numpy()


def test_a_flow_keeps_two_modes_where_a_gaussian_falls_between():
    def actions(kind, steps):
        return bandit_actions(*lessons.fitted(kind, [0], [0], bandit.data(500, 0, 2), steps))

    assert bandit.mode_shares(actions(baselines.FlowBC, 600))[:2].min() > 0.25
    assert np.abs(actions(baselines.GaussianBC, 200)).max() < 0.15


@pytest.mark.parametrize(("kind", "alpha"), [(FlowQ, 0.3), (baselines.IFQL, 16)])
def test_each_guided_flow_earns_more_than_the_data(kind, alpha):
    data = bandit.data(500, 0)
    earned = bandit.reward(bandit_actions(*lessons.fitted(kind, [alpha], [0], data, 400))).mean()
    assert earned > data["rewards"].mean() + 0.05


@pytest.mark.parametrize(("mask", "worth"), [(0, 1), (1, 2)])
def test_the_critics_sum_rewards_until_a_mask_ends_them(mask, worth):
    data = bandit.data(100, 0) | {"rewards": np.ones(100), "masks": np.full(100, mask)}
    data["actions"] = np.random.default_rng(0).uniform(-1, 1, (100, 2))  # no action is unseen
    config = Config(1, 2, (16,), 0.5, 2, wide_start=True, batch=128, rate=0.01, target_rate=0.2)
    with seeded(0):
        Trainer([agent := FlowQ(config, 10)]).anneal(batch := as_batch(data), 250)
    assert agent.critic(batch.s, batch.a).mean().item() == pytest.approx(worth, abs=0.1)


def test_each_checkpoint_holds_the_policy_of_its_own_step():
    def weights(steps):
        return experiments._train("BC", [0, 1], cube.STAND_IN, 2, 8, steps).arrays["weights"]

    ten, twenty = weights(10), weights(20)
    assert experiments.CHECKPOINTS[:3] == (1, 2, 4) and len(ten) == len(experiments.CHECKPOINTS)
    assert np.array_equal(ten[1:3], twenty[:2])
    assert not np.allclose(ten[0], ten[1]) and not np.allclose(ten[:, 0], ten[:, 1])


def test_a_run_of_the_headline_alone_starts_every_training_before_it_waits_for_one():
    trials = STUDY.plan("full").only(["FQ6"]).trials.values()
    tests = [t.settings for t in trials if t.function is experiments.success]
    trainings = [(each["name"], *each["stack"]) for each in tests]
    assert set(trainings[:4]) == set(trainings)


def test_the_large_profile_has_the_published_recipe():
    large = STUDY.profiles["large"]
    assert (large.seeds, large.settings.steps, large.settings.episodes) == (8, 10**6, 1000)
    configs = {n: arm.new(large.settings.width).config for n, arm in experiments.ARMS.items()}
    assert configs["FQL"] == configs["BC"] == Config(28, 5, (512,) * 4, 0.99, 10, rate=3e-4)
    assert configs["IQL"] == Config(28, 5, (256,) * 4, batch=256, target_rate=0.005)


@pytest.mark.slow
def test_the_cubes_data_repeat_and_pay_where_the_task_would(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    pytest.importorskip("ogbench")
    both, second = cube.play([0, 1]), cube.play([1])
    assert both["observations"].shape == (2 * cube.EPISODE, cube.OBSERVATIONS)
    assert all(np.array_equal(both[key][cube.EPISODE :], second[key]) for key in both)
    assert np.array_equal(second["observations"][1:], second["next_observations"][:-1])
    gaps = np.linalg.norm(cube.positions(both["observations"])[:, 1] - cube.GOAL, axis=1)
    assert np.array_equal(both["masks"] == 0, gaps <= cube.REACH) and not both["masks"].all()
    assert np.array_equal(both["rewards"], -both["masks"])


def test_a_roll_out_in_the_maze_counts_the_steps_to_the_goal():
    def expert(places):
        return maze.steer(places, np.tile(maze.GOAL, (len(places), 1)), np.arange(4) / 4)

    routes, steps = maze.roll_out(expert, 5, seed=0)
    outside = (routes.astype(int) != maze.GOAL).any(-1)
    assert np.array_equal(steps, outside.sum(1)) and steps.max() < 25
    assert np.isinf(maze.roll_out(np.zeros_like, 5, seed=0)[1]).all()


def test_no_trip_joins_the_start_to_the_goal_or_enters_a_wall():
    data = maze.errands(5000, 0)
    cells = data["next_observations"].astype(int)
    assert not maze.WALLS[tuple(cells.T)].any()
    assert np.array_equal(data["masks"] == 0, (cells == maze.GOAL).all(1))
    at_start = data["trips"][(data["observations"].astype(int) == maze.START).all(1)]
    at_goal = data["trips"][data["masks"] == 0]
    assert len(at_start) and len(at_goal) and not set(at_start) & set(at_goal)


class Maze(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (2,)), gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.place = np.float32(maze.START + 0.5)
        return self.place, {}

    def step(self, action):
        after, arrived = maze.move(self.place[None], action[None])
        self.place[:] = after[0]  # in place, as some simulators do
        return self.place, -1.0, bool(arrived[0]), False, {}


@pytest.fixture
def data():
    return dict(maze.errands(200, 0))


def small(**options):
    return FQL(hidden=(8,), flow_steps=2, **options)


def read(dataset):
    return transitions.read_transitions(dataset)


def test_it_learns_the_better_mode_in_the_users_units():
    rng = np.random.default_rng(0)
    seen, actions = rng.choice([1000, 3000], 400), rng.choice([12.0, 18.0], 400)
    rewards = 500.0 * ((seen > 2000) == (actions > 15))
    data = {"observations": seen, "actions": actions, "rewards": rewards}
    data |= {"next_observations": seen, "terminals": np.ones(400, bool)}
    agent = FQL(action_range=(10, 20)).fit(data, 300)
    low, high = np.median(agent.act(np.tile([[1000], [3000]], (50, 1, 1))), 0)
    assert 10 <= low < 14 and 16 < high <= 20


def test_a_saved_agent_acts_the_same_and_can_go_on(data, tmp_path):
    agent = small(action_range=([-1, -1], 1), pessimistic=True).fit(data, 5)
    agent.save(tmp_path / "agent.safetensors")
    again, seen = FQL.load(tmp_path / "agent.safetensors"), data["observations"]
    assert np.array_equal(agent.act(seen, seed=1), again.act(seen, seed=1))
    assert not np.array_equal(agent.act(seen), agent.act(seen))
    assert Maze().action_space.contains(agent.act(seen[0]))
    again.fine_tune(Maze(), data, 5)
    assert not np.array_equal(agent.act(seen, seed=1), again.act(seen, seed=1))
    assert len(data["rewards"]) == 200


def test_online_steps_store_a_time_limit_as_no_end(data, monkeypatch):
    kept = []
    monkeypatch.setattr(Trainer, "learn", lambda self, stored, *_: kept.append(stored))
    env = gym.wrappers.TimeLimit(Maze(), 3)
    small().fit(data, 1).fine_tune(env, data, 6)
    s, s_next, masks = (x[200:] for x in (kept[-1].s, kept[-1].s_next, kept[-1].mask))
    assert masks.tolist() == [1] * 6 and (s != s_next).any()
    assert (s[1:] == s_next[:-1]).all(1).tolist() == [True, True, False, True, True]


def test_a_failed_fine_tuning_leaves_the_agent_as_it_was(data):
    agent = small().fit(data, 2)
    before = agent.act([1.5, 1.5], seed=0)
    broken = gym.wrappers.TransformReward(Maze(), lambda reward: np.nan)
    with pytest.raises(RunError, match="not finite"):
        agent.fine_tune(broken, data, 30)
    with pytest.raises(InputError, match="must be a Box of 2"):
        agent.fine_tune(gym.make("Pendulum-v1"), data, 1)
    assert np.array_equal(agent.act([1.5, 1.5], seed=0), before)


def test_ogbench_layouts_load_as_they_are(data, tmp_path):
    regular = data | {"terminals": np.ones(200, "f4"), "qpos": np.zeros((200, 9))}
    np.savez_compressed(tmp_path / "data.npz", **regular)
    assert np.array_equal(read(tmp_path / "data.npz")["masks"], data["masks"])
    compact = {"observations": [0, 1, 2, 7, 8], "valids": [1, 1, 0, 1, 0], "masks": [1] * 5}
    found = read(compact | {"actions": [0] * 5, "rewards": [1, 2, 3, 4, 5]})
    assert found["next_observations"].ravel().tolist() == [1, 2, 8]
    assert found["rewards"].tolist() == [1, 2, 4]


def minari(observation_space, *episodes, action_space=None):
    """What `FQL` uses of a `MinariDataset`."""
    keys = ("observations", "actions", "rewards", "terminations", "truncations")
    listed = [SimpleNamespace(**dict(zip(keys, each, strict=True))) for each in episodes]
    return SimpleNamespace(
        observation_space=observation_space,
        action_space=action_space or gym.spaces.Box(-1, 1, (1,)),
        iterate_episodes=lambda: iter(listed),
    )


def test_minaris_episodes_keep_their_last_step_and_only_a_termination_ends_the_task():
    cut = np.c_[[0, 1, 2]], np.zeros((2, 1)), [1, 2], [False, False], [False, True]
    ended = np.c_[[7, 8]], np.zeros((1, 1)), [3], [True], [False]
    found = read(minari(gym.spaces.Box(0, 9, (1,)), cut, ended))
    assert found["observations"].ravel().tolist() == [0, 1, 7]
    assert found["next_observations"].ravel().tolist() == [1, 2, 8]
    assert found["masks"].tolist() == [1, 1, 0]


def test_minaris_dictionaries_are_joined_as_gymnasium_flattens_them():
    box = gym.spaces.Box(0, 9, (2,))
    space = gym.spaces.Dict([("place", box), ("goal", gym.spaces.Tuple([box, box]))])
    rows = np.arange(12.0).reshape(3, 2, 2)
    episode = {"goal": (rows[0], rows[1]), "place": rows[2]}, np.zeros((1, 1)), [1], [0], [1]
    first = gym.spaces.flatten(space, {"goal": (rows[0, 0], rows[1, 0]), "place": rows[2, 0]})
    assert read(minari(space, episode))["observations"].tolist() == [first.tolist()]
    with pytest.raises(InputError, match="continuous actions"):
        read(minari(space, episode, action_space=gym.spaces.Discrete(2)))
    with pytest.raises(InputError, match="flat rows"):
        read(minari(gym.spaces.Box(0, 1, (2, 2)), episode))


def test_a_seed_fixes_the_agent_and_leaves_other_draws_alone(data):
    state = torch.get_rng_state()
    first, again, other = (
        small(seed=seed).fit(data, 3).fine_tune(Maze(), data, 2).act([1, 1]) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_time_limit_does_not_lead_to_the_next_episode():
    log = {"observations": [0, 1, 7, 8, 9], "actions": [0] * 5, "rewards": [1, 2, 3, 4, 5]}
    found = read(log | {"terminations": [0] * 5, "truncations": [0, 1, 0, 0, 1]})
    assert found["next_observations"].ravel().tolist() == [1, 8, 9]


def test_gaps_and_wild_values_are_left_out_but_a_rare_prize_is_not(data):
    data = {key: column.astype(float) for key, column in data.items()}
    data["rewards"], data["masks"] = np.linspace(-0.01, 0, 200), np.arange(200) != 9
    data["observations"][1, 0], data["actions"][2, 1] = 1e6, np.nan
    data["rewards"][[3, 9]] = -9999, 100
    with pytest.warns(DataWarning, match="3 transitions"):
        assert np.array_equal(read(data)["rewards"], np.delete(data["rewards"], [1, 2, 3]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_range_follows_the_data_and_fits_an_environment_in_either_precision(data, dtype):
    box = gym.spaces.Box(-2.1, 2.1, (2,), dtype)
    env = gym.wrappers.TransformAction(Maze(), lambda action: action / 2.1, box)
    data["actions"] = 2.1 * np.sign(data["actions"], dtype=float)
    data["observations"] = torch.tensor(data["observations"]).bfloat16()
    agent = small().fit(data, 20).fine_tune(env, data, 2)
    assert 1 < np.abs(agent.act(data["observations"])).max() <= 2.1 + 1e-6


def spoilt(array, value):
    array = array.copy()
    array[7] = value
    return array


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("rewards", lambda x: x[:-1], "one length.*rewards 199"),
        ("rewards", lambda x: x * np.nan, "Every transition has a value that is missing"),
        ("rewards", lambda x: np.c_[x, x], "one number for each"),
        ("observations", lambda x: np.zeros((200, 8, 8, 3)), "no image"),
        ("observations", lambda x: [[1], [1, 2]], "differ in length"),
        ("next_observations", lambda x: x[:, :1], "2 columns, but next_observations 1"),
        ("actions", lambda x: spoilt(x, 1.5), r"actions\[7, 0\] is 1.5, outside -1 to 1"),
        ("actions", lambda x: x.astype(str), "must be numbers"),
        ("masks", lambda x: spoilt(x, 0.5), r"masks\[7\] is 0.5"),
        ("masks", None, "lacks masks or terminals"),
    ],
)
def test_bad_transitions_are_refused_with_the_cause(data, key, change, message):
    column = data.pop(key)
    with pytest.raises(InputError, match=message):
        small(action_range=(-1, 1)).fit(data | ({key: change(column)} if change else {}), 1)


def test_bad_files_and_arguments_are_refused(data, tmp_path):
    np.savez(path := tmp_path / "data.npz", **data)
    (tmp_path / "cut.npz").write_bytes(path.read_bytes()[:500])
    np.savez(tmp_path / "objects.npz", **data | {"rewards": np.array([None])})
    for name in ("cut.npz", "objects.npz"):
        with pytest.raises(InputError, match=r"not an \.npz file of numbers"):
            read(tmp_path / name)
    calls = {
        "not a saved FQL": lambda: FQL.load(path),
        "Call fit first": lambda: FQL().act([0, 0]),
        "a high above each low": lambda: FQL(action_range=(1, -1)),
        "3 ranges": lambda: small(action_range=([-1] * 3, 1)).fit(data, 1),
        "has 2 numbers": lambda: small().fit(data, 1).act([0, 0, 0]),
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()
