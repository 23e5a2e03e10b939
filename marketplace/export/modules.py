"""`cnn`, `resnet18` and a user's own module, through PyTorch's exporter."""

import numpy as np
import torch
from torch import nn

from marketplace.export.graph import OPSET, NotExportableError, Value
from marketplace.export.quiet import quietly
from marketplace.learning.learners import Learner
from marketplace.learning.learners.network import NetworkLearner
from marketplace.learning.learners.network.outputs import heads_in

_OLDEST_TORCH = "2.9"  # which made this exporter its default


class _Main(nn.Module):
    """Of all that a module returns, the outputs that `predict` takes."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        super().__init__()
        self.module, self.outputs = module, outputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return heads_in(self.module(x.clone()), (x.shape[0], self.outputs))[0]


def module_outputs(x: Value, learner: Learner, weights: np.ndarray) -> Value:
    assert isinstance(learner, NetworkLearner)
    if torch.__version__ < _OLDEST_TORCH:
        raise NotExportableError(
            f"the module {learner.spec.listed_as} with torch {torch.__version__}",
            f"install torch {_OLDEST_TORCH} or later",
        )
    network = learner.network
    network.load(weights)
    main = _Main(network.module, learner.layout.outputs).eval()
    try:
        with quietly():  # The exporter prints whole programs.
            program = torch.onnx.export(
                main,
                (network.probe_rows(5),),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:160]
        raise NotExportableError(
            f"the module {learner.spec.listed_as}, since torch.onnx.export fails on it ({cause})",
            "write its forward pass in operations on tensors, with no `if` on their values",
        ) from None
    assert program is not None
    return x.graph.embed(program.model_proto.graph, x)
