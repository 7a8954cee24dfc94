"""Building a model whose weights are about to be loaded."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

RANDOM_FILLS = (Tensor.uniform_, nn.init.uniform_, nn.init.kaiming_uniform_)


class WithoutRandomWeights(TorchFunctionMode):
    """Leaves the large tensors as they were allocated. Filling them is half of a load's time."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in RANDOM_FILLS:
            return args[0] if args else kwargs['tensor']
        return func(*args, **kwargs or {})
