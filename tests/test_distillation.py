"""The parser's quick trunk: what it serves, and how it is taught."""

from itertools import count

import numpy as np
import pytest
import torch

from engines.backends.check import PERSON, PROBE
from engines.geometry import LARGE, MEDIUM, SMALL, TALL, crop
from engines.networks import trained
from engines.training import fit
from engines.training.crops import Crops
from engines.training.cutouts import Cutout
from engines.training.distillation import boxed_people, distil, lessons
from engines.training.stills import Scene
from engines.weights import Weights
from stream.pictures import read_picture

SCHEDULE = fit.Schedule(steps=8, rate=2e-3, backbone_rate=2e-3, kernel_rate=0.02, warm_up_steps=1)


def labels(parser, size):
    pixels = torch.tensor(crop(read_picture(PROBE), PERSON + (-4, -10, 4, 10), size)[None])
    return parser(pixels, *parser.head.weights())[0].argmax(0)


def full_parser():
    parser = trained.parser(Weights())
    parser.quick = None
    return parser


@pytest.mark.parametrize("size", [SMALL, TALL, MEDIUM, LARGE])
def test_the_shipped_quick_trunk_takes_the_small_crops_and_sees_what_the_full_one_does(size):
    ours, theirs = labels(trained.parser(Weights()), size), labels(full_parser(), size)
    agreement = (ours == theirs)[(ours + theirs) > 0].float().mean()
    assert 0.8 < agreement < 1 if size in (SMALL, TALL) else agreement == 1


def test_weights_without_a_quick_trunk_open_as_they_were_saved(tmp_path):
    trained.save(parser := full_parser(), Weights(tmp_path))
    assert torch.equal(labels(trained.parser(Weights(tmp_path)), SMALL), labels(parser, SMALL))


@pytest.fixture
def draw():
    picture = read_picture(PROBE)
    boxes = np.array([PERSON, (0, 0, 5, 20)], np.float32)
    people = boxed_people([Scene("coco", picture, boxes, boxes[:0])])
    assert len(people) == 1
    props = [Cutout.of(picture, np.ones(picture.shape[:2], bool))]
    rows = lessons(Crops(people, people, [picture], props, props), people)
    return lambda rng: rows(rng)[:4]


def test_distillation_moves_only_the_quick_trunk_and_goes_on_alike_after_a_kill(
    draw, tmp_path, monkeypatch
):
    def run(draw, name):
        torch.manual_seed(0)
        losses = distil(parser := full_parser(), draw, SCHEDULE, tmp_path / name)
        return parser.cpu(), losses

    draws = count()

    def dying(rng):
        if next(draws) == 4:
            raise KeyboardInterrupt
        return draw(rng)

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    parser, losses = run(draw, "whole.pt")
    with pytest.raises(KeyboardInterrupt):
        run(dying, "cut.pt")
    assert run(draw, "cut.pt")[1] == losses
    assert losses[-1] < 0.7 * losses[0]
    assert torch.equal(labels(parser, LARGE), labels(full_parser(), LARGE))
    assert parser.quick.pyramid.blend[0][0].input_range[1] > 0
    trained.save(parser, Weights(tmp_path))
    assert trained.parser(Weights(tmp_path)).quick


def test_a_checkpoint_serves_only_the_run_that_made_it_and_repeats_its_dropout(
    tmp_path, monkeypatch
):
    def run(seed, name="a.pt", dies_at=None):
        torch.manual_seed(seed)
        model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(8, 1))
        draws = count()

        def draw(rng):
            if next(draws) == dies_at:
                raise KeyboardInterrupt
            return [(rng.random(8, "float32"),)]

        schedule = fit.Schedule(steps=6, rate=0.1)
        return fit.fit(model, draw, lambda x: model(x).square().sum(), schedule, tmp_path / name)

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(0, dies_at=3)
    assert run(0, dies_at=4) == run(0, "b.pt") != run(1)


def test_muon_moves_the_kernels_themselves():
    layers = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3, bias=False), torch.nn.Conv2d(8, 1, 1))
    fit._prepare(layers, SCHEDULE)
    before = layers[0].weight.detach().clone()
    layers(torch.rand(1, 4, 5, 5, device=fit.DEVICE)).sum().backward()
    fit._optimisers(layers, SCHEDULE)["muon"].step()
    assert (layers[0].weight - before).abs().mean() > 1e-4
