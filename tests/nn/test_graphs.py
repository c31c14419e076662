import pytest
import torch

from icml25.nn import graphs, schedules
from icml25.nn.seeding import seeded

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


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


@needs_cuda
def test_each_replay_draws_afresh_and_follows_the_seed():
    def draws():
        with seeded(3, "cuda"):
            step = graphs.replayed(lambda: torch.rand((), device="cuda"), "cuda")
            return [step().item() for _ in range(10)]

    assert len(set(draws())) == 10
    assert draws() == draws()
