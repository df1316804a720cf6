"""A folder of trained weights: one safetensors file a network. This folder holds the shipped ones."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from engines.arrays import Array
from engines.drafts import drafting
from engines.errors import Unusable

FORMATS = ("1", "2", "3")
"""The second gives the window its memory. In the third the parser may have a quick trunk."""
NO_MEMORY = np.array([[-30, 0, 0, 0]] * 2, np.float32)
NETWORKS = ("detector", "parser", "window")
SHIPPED = Path(__file__).parent


def flat(head: Iterable[Array]) -> Array:
    """A head's tensors as the one vector that a back end takes."""
    return np.concatenate([each.ravel() for each in head], dtype=np.float32)


@dataclass(frozen=True)
class Weights:
    folder: Path = SHIPPED

    @classmethod
    def at(cls, folder: Path | None) -> Weights:
        """The shipped ones, if a command was given no others."""
        return cls(folder or SHIPPED)

    def path(self, network: str) -> Path:
        return self.folder / f"{network}.safetensors"

    def tensors(self, network: str, prefix: str = "") -> dict[str, Array]:
        """The tensors whose names start with `prefix`, in float32."""
        with self._open(network) as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in names}
            if (network, prefix, file.metadata()["format"]) == ("window", "", "1"):
                tensors["memory.gates"] = NO_MEMORY
        return tensors

    def head(self, network: str) -> list[Array]:
        """The base head, in the order that its graph takes it: each layer's kernel, then its bias."""
        tensors = self.tensors(network, "head.")
        return [
            tensors[f"head.{i}.{kind}"]
            for i in range(len(tensors) // 2)
            for kind in ("weight", "bias")
        ]

    def digest(self) -> str:
        """Names these weights, having checked that each file is one of ours."""
        digest = hashlib.sha256()
        for network in NETWORKS:
            self.head(network)
            digest.update(self.path(network).read_bytes())
        return digest.hexdigest()[:16]

    def save(self, network: str, tensors: dict[str, Array]) -> None:
        """Kernels go in half precision, which halves the package and moves no score."""
        stored = {
            name: np.array(tensor, np.float16 if tensor.ndim > 1 else tensor.dtype, order="C")
            for name, tensor in tensors.items()
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with drafting(self.path(network)) as draft:
            draft.write_bytes(save(stored, {"format": FORMATS[-1]}))

    @contextmanager
    def _open(self, network: str) -> Iterator[Any]:
        path = self.path(network)
        try:
            with safe_open(path, "numpy") as file:
                if (version := (file.metadata() or {}).get("format")) not in FORMATS:
                    known = ", ".join(FORMATS)
                    raise Unusable(
                        f"{path} has weights format {version}; this release reads {known}"
                    )
                yield file
        except SafetensorError as error:
            raise Unusable(f"cannot read {path}: it is damaged; copy it again") from error
        except OSError as error:
            expected = ", ".join(self.path(name).name for name in NETWORKS)
            raise Unusable(f"cannot read {path}: a weights folder holds {expected}") from error
