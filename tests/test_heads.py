"""Stored heads, and `svp heads`."""

import json

import numpy as np
import pytest

from engines.weights import Weights
from nodes.state.heads import KEPT_HEADS, Heads
from stream.messages import Packed, Update
from tests import rig
from tests.rig import assert_refused


def accepted(value):
    head = [Packed.of(np.full(2, value, np.float32))]
    return Update(camera="c", network="detector", outcome="accepted", heads={"detector": head})


def test_heads_are_stored_rolled_back_and_never_served_with_other_weights(tmp_path):
    heads = Heads(tmp_path, "../door", "base")
    for version in range(KEPT_HEADS + 2):
        heads.record(accepted(version))
    assert len(heads.versions()) == KEPT_HEADS
    assert Heads(tmp_path, "../door", "other").serving() == {}
    heads.roll_back()
    heads.versions()[-1].write_bytes(b"torn")
    reopened = Heads(tmp_path, "../door", "base")
    assert reopened.serving() == accepted(KEPT_HEADS - 1).heads
    assert reopened.listing().attempts[0].outcome == "rolled_back"


def test_falling_back_outlasts_a_restart_and_can_be_undone(tmp_path):
    heads = Heads(tmp_path, "door", "base")
    heads.record(accepted(1))
    heads.record(Update(camera="c", network=None, outcome="rolled_back", heads={}))
    assert Heads(tmp_path, "door", "base").serving() == {}
    heads.roll_back()
    assert heads.serving() == accepted(1).heads


def test_a_freeze_that_cannot_be_saved_does_not_seem_to_hold(tmp_path):
    heads = Heads(tmp_path, "door", "base")
    (tmp_path / "heads").touch()
    with pytest.raises(OSError):
        heads.freeze(True)
    assert not heads.frozen


def test_the_commands_list_freeze_roll_back_and_reset(tmp_path):
    name = "dør/1"
    for base in (Weights().digest(), Weights().digest(), "other"):
        Heads(tmp_path, name, base).record(accepted(1))

    def svp(*arguments):
        return rig.svp("heads", *arguments, "--state", tmp_path, input="")

    assert svp("freeze", name).stdout.startswith(f"{name}: adapted detector, 2 stored, 1 for other")
    assert svp("roll-back", name).returncode == 0
    assert "add --yes" in svp("reset", name).stderr
    listed = json.loads(svp("list", "--json").stdout)
    assert (listed["camera"], listed["frozen"], listed["heads"]) == (name, True, 1)
    assert svp("reset", name, "--yes").stdout.startswith(f"{name}: base heads, 0 stored, frozen")
    assert "frozen" not in svp("unfreeze", name).stdout
    assert_refused(svp("roll-back", name), "nothing to roll back")
    assert_refused(svp("freeze", "door"), "door")
