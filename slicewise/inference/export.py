"""A network model as one ONNX file, from a case's preprocessed slices to its calibrated probabilities."""

import json
import os
import warnings
from dataclasses import asdict
from io import BytesIO

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from slicewise import __version__
from slicewise.cohorts.cohort import Case
from slicewise.errors import InputError
from slicewise.imaging.slicing import Slices
from slicewise.inference.features import FrozenFeatures
from slicewise.inference.model import Model
from slicewise.inference.network_scorer import NetworkScorer, forward_folds
from slicewise.inference.traceable import Traceable

OPSET = 17
PRODUCER = "slicewise"
# Of logits. Rounding stays far below it, and a graph that was traced wrongly lands far above.
TOLERANCE = 1e-3


class Ensemble(nn.Module):
    """(slices, modalities, H, W) to (classes,) probabilities and the (folds, classes) logits behind them."""

    def __init__(self, model: Model, scorer: NetworkScorer) -> None:
        super().__init__()
        self.folds = scorer.folds
        # Registered weights are stored once under their names, however often the graph uses them.
        self.parts = nn.ModuleList(part for fold in self.folds for part in (fold.classifier, fold.second) if part)
        self.scales = torch.tensor([[each.scale] for each in model.calibrations], dtype=torch.float64)
        self.biases = torch.tensor([each.bias for each in model.calibrations], dtype=torch.float64)

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        with Traceable():
            logits = torch.stack([output.logits for output in forward_folds(self.folds, slices, _encode)])
        return (self.scales * logits.double() + self.biases).float().softmax(1).mean(0), logits


def _encode(source: FrozenFeatures, pixels: Tensor, mirror: bool) -> Tensor:
    views = source.classifier.architecture.views(pixels, mirror)
    return torch.stack(source.classifier.sequences(torch.cat(views), [view.shape[0] for view in views]))


def to_onnx(model: Model) -> bytes:
    """The content of the ONNX file of a model that is on the CPU, once ONNX Runtime has reproduced its scores.

    Raises:
        InputError: The model is not a network, has covariates, or ONNX cannot express its encoder.
    """
    # ONNX Runtime reports its use to its makers, unless this is set when it is first imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    scorer, shape = model.scorer, model.preprocessing
    if not isinstance(scorer, NetworkScorer):
        raise InputError("The model is a forest, and only networks are exported. Apply it with `slicewise predict`.")
    if model.covariates:
        raise InputError(
            f"The model needs the covariates {', '.join(model.covariates)}, and an ONNX file takes only slices. "
            "Apply it with `slicewise predict`, or train it without --data.covariates."
        )
    # The first length is traced. The others show that the graph has not fixed it.
    lengths = (3, 1, 5) if shape.max_slices > 1 else (1, 1)
    rng = np.random.default_rng(0)
    traced, *trials = (rng.random((length, len(shape.modalities), *shape.size), np.float32) for length in lengths)
    wanted = [scorer.score(Case("", "", None, {}), Slices(trial, np.eye(4))).logits for trial in trials]
    try:
        content = _described(_trace(Ensemble(model, scorer), traced), model).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        for trial, logits in zip(trials, wanted, strict=True):
            if not np.allclose(session.run(["logits"], {"slices": trial})[0], logits, TOLERANCE, TOLERANCE):
                raise ValueError("ONNX Runtime gives other scores than PyTorch")
    except Exception as error:
        built = scorer.folds[0].classifier.architecture
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        raise InputError(
            f"A model with the encoder {built.encoder} and the head {built.head} cannot be written as ONNX "
            f"({cause}). Apply it with `slicewise predict`, or train with another --model.encoder or --model.head."
        ) from error
    return bytes(content)


def _trace(ensemble: Ensemble, slices: np.ndarray) -> onnx.ModelProto:
    written = BytesIO()
    # The tracer warns of each size that it might fix, which the trials then settle.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The exporter built on torch.export unrolls an RNN to the traced length.
        torch.onnx.export(
            ensemble.eval(),
            (torch.from_numpy(slices),),
            written,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["slices"],
            output_names=["probabilities", "logits"],
            dynamic_axes={"slices": {0: "slices"}} if len(slices) > 1 else None,
        )
    return onnx.load_model_from_string(written.getvalue())


def _described(graph: onnx.ModelProto, model: Model) -> onnx.ModelProto:
    """With all that is needed to feed the graph and to read its answer, each as JSON."""
    facts = {
        "classes": model.classes,
        "threshold": model.threshold,
        "preprocessing": asdict(model.preprocessing),
        "calibrations": [asdict(each) for each in model.calibrations],
        "synthetic": model.synthetic,
    }
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in facts.items()})
    graph.producer_name, graph.producer_version = PRODUCER, __version__
    graph.doc_string = "A classifier of brain MRI. For research, not diagnosis."
    # The tracer cannot tell that the outputs' sizes are fixed.
    classes, folds = len(model.classes), len(model.calibrations)
    for output, sizes in zip(graph.graph.output, ([classes], [folds, classes]), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, sizes))
    return graph
