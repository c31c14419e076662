import pytest
import torch

from icml25.nn import graphs, schedules
from icml25.nn.seeding import seeded
from pretend_gpu import needs_cuda


def trained(device, wrap):
    with seeded(0):
        model, batches = torch.nn.Linear(4, 1).to(device), torch.randn(12, 8, 4).to(device)
    rate, capturable = graphs.rate(0.1, device), graphs.captures(device)
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True, capturable=capturable)

    def update(x):
        optimiser.zero_grad()
        loss = (model(x) - 1).square().mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    step, losses = wrap(update, device), []
    for i, batch in enumerate(batches):
        schedules.set_rate(optimiser, 0.1 / (1 + i))
        losses.append(step(batch).item())
    return losses


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_replayed_step_follows_its_batches_and_its_schedule(device):
    plain = trained("cpu", lambda step, _: step)
    assert trained(device, graphs.replayed) == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_loops_abreast_start_in_order_and_each_runs_to_its_own_end(device):
    totals, started = torch.zeros(40, device=device), []

    def loop(i):
        started.append(i)
        step = graphs.replayed(totals[i].add_, device)
        for x in torch.arange(i, device=device):
            step(x)
            yield

    graphs.abreast(map(loop, range(40)), device)
    assert started == list(range(40))
    assert totals.tolist() == [sum(range(i)) for i in range(40)]


@needs_cuda
def test_each_replay_draws_afresh_and_follows_the_seed():
    def draws():
        with seeded(3, "cuda"):
            step = graphs.replayed(lambda: torch.rand((), device="cuda"), "cuda")
            return [step().item() for _ in range(10)]

    assert len(set(draws())) == 10
    assert draws() == draws()
