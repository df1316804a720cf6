"""Padding, splitting and running out of memory, on a graph whose answer is known."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from engines.backends.gpu.constants import Constants
from engines.backends.gpu.device import OnDevice


class Adder(OnDevice):
    batch_sizes = {"fuse": (2, 4, 16)}  # noqa: RUF012

    def __init__(self, device, scratch_bytes=0):
        super().__init__(device)
        self.compiled, self.scratch_bytes = [], scratch_bytes

    def compile(self, graph, inputs):
        self.compiled.append(len(inputs[0]))
        return self.add

    def add(self, a, b):
        if not self.on_gpu and len(a) * self.scratch_bytes > 1 << 30:
            raise torch.OutOfMemoryError
        torch.empty(len(a) * self.scratch_bytes, dtype=torch.uint8, device=a.device)
        return a.float() + b, b + 1


def added(backend, rng, count):
    a, b = rng.integers(0, 99, (count, 3)).astype(float), rng.integers(0, 99, (count, 3), np.uint8)
    return backend.run("fuse", list(map(backend.place, a)), backend.place(b)), [a + b, b + 1]


@settings(max_examples=25)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
def test_any_counts_come_out_in_order_and_outlast_later_batches(device, counts):
    backend, rng = Adder(device), np.random.default_rng(0)
    for (sums, bytes_), expected in [added(backend, rng, count) for count in counts]:
        odd, none, even = backend.fetch(list(bytes_), [], sums)
        assert (odd[0].dtype, len(none), even[0].dtype) == (np.uint8, 0, np.float32)
        np.testing.assert_array_equal([even, odd], expected)
    assert backend.compiled == [16, 4, 2]


@pytest.fixture
def a_gigabyte(device):
    if device == "cuda":
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + (1 << 30)
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    yield
    if device == "cuda":
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_running_out_of_memory_halves_the_batch_and_is_counted(device, a_gigabyte):
    backend = Adder(device, scratch_bytes=80 << 20)
    outputs, expected = added(backend, np.random.default_rng(0), 30)
    np.testing.assert_array_equal(backend.fetch(*outputs), expected)
    (padded,) = backend.padded.values()
    assert (backend.status().out_of_memory, padded.sizes) == (1, [2, 4])


def test_a_shortage_that_several_threads_meet_halves_the_batch_once():
    backend, together = Adder("cpu"), threading.Barrier(5, timeout=30)

    def work():
        if backend.out_of_memory:
            return "done"
        together.wait()
        raise torch.OutOfMemoryError

    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(backend._shrinking, [work] * 5)) == {"done"}
    assert backend.status().out_of_memory == 1


def test_memory_too_small_for_one_sample_is_an_error(device, a_gigabyte):
    with pytest.raises(torch.OutOfMemoryError):
        added(Adder(device, scratch_bytes=2 << 30), np.random.default_rng(0), 1)


def test_only_what_depends_on_no_input_is_computed_once():
    network = nn.Linear(3, 3).requires_grad_(False)

    def forward(x):
        ramp = (torch.arange(len(x))[:, None] * network.bias).exp()
        return ramp, network(x) + ramp

    constants, inputs = Constants(network), [torch.rand(n, 3) for n in (2, 2, 5)]
    with constants:
        found = list(map(forward, inputs))
    torch.testing.assert_close(found, list(map(forward, inputs)))
    assert found[0][0].data_ptr() == found[1][0].data_ptr()
