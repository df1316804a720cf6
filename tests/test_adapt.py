"""AdaptNet: its selection, its gate, its stored heads, and the whole loop on a file."""

import json

import numpy as np
import pytest

from engines.adaptnet.gate import Tuner
from engines.adaptnet.selection import ConfidentFrame
from engines.geometry import SMALL, crop, enlarge
from engines.weights import Weights, flat
from nodes.detect import OwnDetector, detect
from nodes.state.heads import KEPT_HEADS, Heads
from stream.messages import Packed, Update
from tests import rig


@pytest.fixture(scope="module")
def tuner():
    return Tuner(Weights())


@pytest.fixture(scope="module")
def labelled(backend, tuner):
    """Crops of the clip's walkers with the base head's own labels."""
    finder, rows = OwnDetector(backend, Weights().head("detector")), []
    for picture in rig.demo_pictures()[::4]:
        for box in detect(finder, picture).boxes[:2]:
            pixels = crop(picture, enlarge(box), SMALL)
            rows.append(
                (
                    pixels,
                    backend.run("describe", pixels[None], [flat(tuner.base)])[0][0][3:]
                    .argmax(0)
                    .astype(np.uint8),
                )
            )
    return rows


def leaning(head, amount):
    """A head that is keener on the background."""
    return [*head[:-1], head[-1] + amount * (np.arange(len(head[-1])) < 4).astype(np.float32)]


def test_fine_tuning_mends_a_head_and_the_gate_accepts_it(tuner, labelled):
    serving = leaning(tuner.base, 0.5)
    frames = [ConfidentFrame(pixels, labels, 1) for pixels, labels in labelled[::2]]
    verdict = tuner.gate(serving, tuner.fine_tune(serving, frames), labelled[1::2])
    assert verdict.candidate_error < verdict.serving_error
    assert tuner.gate(serving, tuner.base, labelled).accepted


def test_the_gate_rejects_a_spoilt_an_idle_and_a_drifted_candidate(tuner, labelled):
    assert not tuner.gate(tuner.base, leaning(tuner.base, 1), labelled).accepted
    assert not tuner.gate(tuner.base, [each * np.nan for each in tuner.base], labelled).accepted
    assert not tuner.gate(tuner.base, tuner.base, labelled).accepted
    better_but_far = tuner.gate(leaning(tuner.base, 6), leaning(tuner.base, 3), labelled)
    assert better_but_far.candidate_error < better_but_far.serving_error
    assert not better_but_far.accepted


def accepted(head):
    return Update(
        camera="c",
        outcome="accepted",
        serving_error=0.2,
        candidate_error=0.1,
        weights=list(map(Packed.of, head)),
    )


def test_heads_are_stored_rolled_back_and_never_served_with_other_weights(tmp_path):
    heads = Heads(tmp_path, "../door", "base")
    for version in range(KEPT_HEADS + 2):
        heads.record(accepted([np.full(2, version, np.float32)]))
    assert len(heads.versions()) == KEPT_HEADS
    assert Heads(tmp_path, "../door", "other").serving() is None
    assert heads.roll_back()
    heads.versions()[-1].write_bytes(b"torn")
    reopened = Heads(tmp_path, "../door", "base")
    assert reopened.serving()[0].array().tolist() == [KEPT_HEADS - 1] * 2
    assert reopened.history.value.attempts[-1].outcome == "rolled_back"


def test_a_file_adapts_the_same_way_each_time_and_loses_no_frame(tmp_path):
    """The stored head starts out poor, so that there is something to learn."""
    runs = []
    for name in ("a", "b"):
        Heads(tmp_path / name, "demo", Weights().digest()).record(
            accepted(leaning(Weights().head("parser"), 0.3))
        )
        out = tmp_path / f"out-{name}"
        done = rig.svp(
            "run",
            rig.DEMO,
            "--adapt",
            "on",
            "--duration",
            "10",
            "--state",
            tmp_path / name,
            "--out",
            out,
        )
        assert done.returncode == 0, done.stderr
        runs.append(rig.read_results(out / "demo/results.jsonl"))
    assert runs[0] == runs[1]
    assert [result["frame"] for result in runs[0]] == list(range(100))
    updates = json.loads((out / "summary.json").read_text())["updates"]
    assert sum(updates.values()) == 3
    assert len(Heads(tmp_path / "b", "demo", Weights().digest()).versions()) == 1 + updates.get(
        "accepted", 0
    )
