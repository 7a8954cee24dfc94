"""The student's moving average, which scores patches and never reconstructs."""

import copy

import torch
from torch import Tensor, nn

from hpm_mm.models.backbone import HPMViT
from hpm_mm.models.neck import HPMPretrainDecoder


class Teacher(nn.Module):
    """A frozen copy of the encoder and of any loss predictor, under the student's names."""

    def __init__(self, backbone: HPMViT, neck: HPMPretrainDecoder) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(backbone)
        if neck.predictor is not None:
            self.neck = copy.deepcopy(neck)
            del self.neck.reconstructor
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> 'Teacher':
        return super().train(False)

    @torch.no_grad()
    def follow(self, student: nn.Module, momentum: float, part: str = '') -> None:
        """teacher = momentum * teacher + (1 - momentum) * student, in all or in one `part`."""
        sources = dict(student.named_parameters())
        names, averages = zip(*self.get_submodule(part).named_parameters(part), strict=True)
        targets = tuple(sources[name] for name in names)
        if momentum == 0:
            torch._foreach_copy_(averages, targets)
        else:
            torch._foreach_lerp_(averages, targets, 1 - momentum)

    def complete(self, state_dict: dict[str, Tensor], prefix: str = '') -> None:
        """Give the weights of a model without a teacher one that equals their student."""
        if not any(key.startswith(f'{prefix}teacher.') for key in state_dict):
            for name in self.state_dict():
                if prefix + name in state_dict:
                    state_dict[f'{prefix}teacher.{name}'] = state_dict[prefix + name]
