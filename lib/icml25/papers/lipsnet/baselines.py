"""Other actors. Each has a `policy`, and a `penalty` on windows, their successors and noise."""

import torch
from torch import Tensor, nn

from icml25.nn.stacks import Draws
from icml25.papers.lipsnet.method import Controller, Map, frobenius


class Plain(nn.Module):
    """An MLP on the newest observation."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def read(self, windows: Tensor) -> Tensor:
        """What the controller is given."""
        return windows[:, :, 0]

    def policy(self) -> Map:
        return lambda windows: self.controller(self.read(windows))

    def penalty(self, windows: Tensor, later: Tensor, draws: Draws) -> Tensor:
        return windows.new_zeros(len(windows))


class Windowed(Plain):
    """An MLP on the whole window."""

    def read(self, windows: Tensor) -> Tensor:
        return windows.flatten(2)


class Averaged(Plain):
    """An MLP on the mean of the last `lengths` observations."""

    def __init__(self, controller: Controller, lengths: Tensor) -> None:
        super().__init__(controller)
        self.lengths = lengths[:, None, None, None]

    def read(self, windows: Tensor) -> Tensor:
        ages = torch.arange(windows.shape[2], device=windows.device)[:, None]
        return (windows * ((ages < self.lengths) / self.lengths)).sum(2)


class Penalised(Plain):
    """The controller layer alone: an MLP with the penalty on its Jacobian."""

    def __init__(self, controller: Controller, weight: Tensor) -> None:
        super().__init__(controller)
        self.weight = weight

    def penalty(self, windows: Tensor, later: Tensor, draws: Draws) -> Tensor:
        return self.weight * frobenius(self.controller.with_jacobian(self.read(windows))[1]).mean(1)


class Caps(Penalised):
    """CAPS: the action should be like the next one, and like that at a nearby observation."""

    nudge = 0.1

    def penalty(self, windows: Tensor, later: Tensor, draws: Draws) -> Tensor:
        now = self.read(windows)
        others = (self.read(later), now + self.nudge * draws.normal(*now.shape[1:]))
        action = self.controller(now)
        gaps = sum((action - self.controller(x)).norm(dim=-1).mean(1) for x in others)
        return self.weight * gaps


class Normalised(Penalised):
    """The LipsNet of 2023: K f(x) / ‖∇f(x)‖, with a penalty on K².

    K is the softplus of `gain`, which is a network of x or one number [model, 1, 1].
    """

    eps, squash = 1e-4, True

    def __init__(self, f: Controller, gain: Controller | nn.Parameter, weight: Tensor) -> None:
        super().__init__(f, weight)
        self.gain = gain

    def constant(self, x: Tensor) -> Tensor:
        """K."""
        return nn.functional.softplus(self.gain if isinstance(self.gain, Tensor) else self.gain(x))

    def policy(self) -> Map:
        def act(windows: Tensor) -> Tensor:
            value, jacobian = self.controller.with_jacobian(x := self.read(windows))
            action = self.constant(x) * value / (frobenius(jacobian)[..., None] + self.eps)
            return action.tanh() if self.squash else action

        return act

    def penalty(self, windows: Tensor, later: Tensor, draws: Draws) -> Tensor:
        return self.weight * self.constant(self.read(windows)).square().mean((1, 2))
