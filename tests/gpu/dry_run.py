"""Puts our graphs through Torch-TensorRT's own Python sources, on a machine without TensorRT.

Lowering, the converters' validators and partitioning are real. Only NVIDIA's library is a mock, so
nothing is converted. It patches torch, so test_backends.py runs it in a process of its own.
"""

import inspect
import os
import sys
import types
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import MagicMock, patch

import pytest
import torch

from engines.backends.check import compare, examples, outputs
from engines.backends.eager import Eager
from engines.backends.gpu import tensorrt as ours
from engines.errors import Unusable
from engines.geometry import SMALL
from engines.networks.labels import label
from engines.weights import Weights

SOURCES = Path(__file__).parents[2] / ".tools/torch-tensorrt"


class Anything(type):
    """A class with every attribute, since the sources subclass and annotate with TensorRT's."""

    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(cls, name, made := Anything(name, (), {"__init__": lambda *_, **__: None}))
        return made


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return (self.function(x),)


def import_sources():
    mock = types.ModuleType("tensorrt")
    mock.__dict__.update(
        __version__="11.4.0", __path__=[], __file__=__file__, _package_name="tensorrt"
    )
    mock.__getattr__, mock.__spec__ = (
        partial(getattr, Anything("trt", (), {})),
        ModuleSpec("tensorrt", None),
    )
    mock.Dims.MAX_DIMS = 8
    mock.tensorrt = mock.tensorrt_rtx = mock
    sys.modules.update(tensorrt=mock, dllist=MagicMock())
    assert SOURCES.exists(), "./check fetches the sources"
    sys.path.append(str(SOURCES))
    isfile = os.path.isfile
    with (
        patch("os.path.isfile", lambda path: "libtorchtrt" not in str(path) and isfile(path)),
        patch("torch.cuda.get_device_capability", lambda *_: (9, 0)),
        patch("torch.cuda.current_device", lambda: 0),
    ):
        import torch_tensorrt
    return torch_tensorrt


@pytest.fixture(scope="module")
def built():
    """The engines that were saved, by a name that their files hold."""
    library, engines = import_sources(), {}

    def save(module, file_path, **_):
        assert isinstance(module, torch.fx.GraphModule)
        engines[name := f"engine {len(engines)}"] = module
        Path(file_path).write_text(name)

    def load(file_path):
        return types.SimpleNamespace(module=lambda: engines[Path(file_path).read_text()])

    calls, real = library._compile, library.dynamo.compile
    with (
        patch.object(library.dynamo._compiler, "convert_module", lambda graph, *_, **__: graph),
        patch.object(calls, "dynamo_compile", called_as(real, real)),
        patch.object(calls, "save", called_as(library.save, save)),
        patch.object(library, "load", called_as(library.load, load)),
        patch("torch.cuda.current_device", lambda: 0),
        patch("torch.cuda.mem_get_info", lambda: (1, 1)),
    ):
        yield engines


def called_as(real, stand_in):
    """The real ones take any keyword, and ignore those that they do not know."""
    signature = inspect.signature(real)

    def call(*arguments, **keywords):
        assert "kwargs" not in signature.bind(*arguments, **keywords).arguments
        return stand_in(*arguments, **keywords)

    return call


def backend(folder):
    made = ours.TensorRt(Weights(), folder, "cpu")
    made.batch_sizes = dict.fromkeys(ours.BATCH_SIZES, (3,))
    return made


def test_each_graph_is_one_engine_that_is_checked_and_cached(built, tmp_path):
    eager = Eager(Weights())
    calls = dict(examples(eager, Weights(), [SMALL]))
    for each in (backend(tmp_path), backend(tmp_path)):
        for graph, inputs in calls.items():
            compare("tensorrt", graph, outputs(each, graph, inputs), outputs(eager, graph, inputs))
    parts = [[name for name, _ in engine.named_children()] for engine in built.values()]
    assert parts == [["_run_on_acc_0"]] * len(calls)


def test_an_engine_that_differs_is_refused_and_neither_kept_nor_built_again(built, tmp_path):
    refusing, before = backend(tmp_path), len(built)
    for _ in range(2):
        with (
            patch.object(ours, "graphs", lambda _: {"label": Layer(lambda x: 0 * label(x) + 1)}),
            pytest.raises(Unusable, match="tensorrt's label graph differs"),
        ):
            refusing.run("label", torch.zeros(1, 16, 48, 32).half())
    assert len(built) == before + 1 and not list(tmp_path.glob("label*"))


def test_an_operator_without_a_converter_fails_the_build(built, tmp_path):
    with pytest.raises(AssertionError, match="not fully supported"):
        ours.build(Layer(lambda x: x.lgamma() + 1), [torch.ones(2, 3)], tmp_path / "engine.pt2")
