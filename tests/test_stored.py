"""What an earlier release stored opens whole. The samples are never rewritten, only added to."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from engines.backends.eager import Eager
from engines.errors import Unusable
from engines.networks import trained
from engines.weights import Weights, flat
from nodes.state.heads import Heads
from nodes.state.retention import Retention
from nodes.state.tracks import TrackNumbers
from stream.errors import BadInput
from stream.results import decode_mask, from_json, to_json
from tests import rig

STORED = rig.ROOT / "tests/stored"


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(STORED / "state-1", tmp_path / "state")


def test_results_of_schema_1():
    for line in (STORED / "results-1.jsonl").read_bytes().splitlines():
        result = from_json(line)
        assert json.loads(to_json(result)) == json.loads(line)
        assert {decode_mask(person.mask).shape for person in result.people} == {(96, 64)}


def test_heads_of_format_1_serve(state, backend):
    heads = Heads(state, "door", "0123456789abcdef")
    head = [each.array() for each in heads.serving()["parser"]]
    maps, _ = backend.run("describe", np.zeros((1, 96, 64, 3), np.uint8), [flat(head)])
    assert (maps[0][3:].argmax(0) == 6).all()
    assert heads.frozen
    assert [each.outcome for each in heads.history.value.attempts] == ["rejected", "accepted"]


def test_heads_of_format_2_serve(tmp_path):
    heads = Heads(
        shutil.copytree(STORED / "heads-2", tmp_path / "state"), "door", "0123456789abcdef"
    )
    assert [(each.cause, each.network) for each in heads.listing().attempts] == [
        ("scene", None),
        ("gate", "detector"),
    ]
    assert heads.serving() == {}
    heads.roll_back()
    served = {
        name: [each.array().tolist() for each in head] for name, head in heads.serving().items()
    }
    assert served == {"detector": [[1], [2]], "parser": [[3], [4]]}


def test_track_numbers_and_retention_of_format_1(state):
    assert TrackNumbers(state).first("door") == 43
    assert Retention(state, None).policy.days == 30


def test_state_from_a_newer_release_is_refused_and_left_alone(state):
    (state / "tracks.json").write_text(newer := '{"format": 2, "value": []}')
    with pytest.raises(BadInput, match="newer svp"):
        TrackNumbers(state)
    assert (state / "tracks.json").read_text() == newer


@pytest.mark.parametrize("version", "123")
def test_weights_of_each_format_load(tmp_path, version):
    """The sample is every tensor's name and shape: the values would only make it large."""
    weights = Weights(tmp_path)
    for network, shapes in json.loads((STORED / f"weights-{version}.json").read_text()).items():
        tensors = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
        save_file(tensors, weights.path(network), {"format": version})
        loaded = getattr(trained, network)(weights).state_dict()
        assert all((loaded[name] == 1).all() for name in shapes)
    maps = torch.rand(1, 16, 4, 4)
    carried = trained.window(weights).carry(maps, -maps[:, 3:], torch.ones(1, 1, 4, 4))
    assert torch.allclose(carried, maps) == (version == "1"), "format 1 has no memory"
    weights.save("window", {"other": np.ones(1, np.float32)})
    with pytest.raises(Unusable, match=r"window\.safetensors"):
        Eager(weights)
