"""Two workloads that read and write through indices, each with a function that makes its inputs."""

import importlib
from collections.abc import Callable
from typing import Any

torch = importlib.import_module("torch")


def diffusion_step(u: Any) -> Any:
    """A five-point stencil with periodic edges."""
    return u + 0.1 * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4.0 * u)


def diffusion_inputs(rows: int, columns: int) -> list[Any]:
    return [torch.randn(rows, columns)]


def pair_forces(positions: Any, velocities: Any, forces: Any, first: Any, second: Any) -> Any:
    """A velocity-Verlet step with Lennard-Jones energy and forces, over a list that names each pair once."""
    step = 0.002
    halfway = velocities + 0.5 * step * forces
    positions = positions + step * halfway
    apart = positions.index_select(0, first) - positions.index_select(0, second)
    inverse2 = 1.0 / (apart * apart).sum(1, keepdim=True)
    inverse6 = inverse2 * inverse2 * inverse2
    force = 24.0 * inverse2 * inverse6 * (2.0 * inverse6 - 1.0) * apart
    forces = torch.zeros_like(positions).index_add(0, first, force).index_add(0, second, -force)
    return positions, halfway + 0.5 * step * forces, forces, 4.0 * (inverse6 * (inverse6 - 1.0)).sum()


def pair_inputs(atoms: int, pairs: int) -> list[Any]:
    """A shaken cubic lattice, and its closest pairs in the order of their first atom."""
    steps = torch.arange(int(atoms ** (1 / 3)) + 1) * 1.1
    positions = torch.cartesian_prod(steps, steps, steps)[:atoms] + 0.05 * torch.randn(atoms, 3)
    distances = torch.cdist(positions, positions)
    first, second = (distances < 3.5).triu(1).nonzero().unbind(1)
    closest = distances[first, second].argsort()[:pairs].sort().values
    return [positions, torch.randn(atoms, 3), torch.randn(atoms, 3), first[closest], second[closest]]


WORKLOADS: dict[str, tuple[Callable[..., Any], Callable[[int, int], list[Any]]]] = {
    "diffusion_step": (diffusion_step, diffusion_inputs),
    "pair_forces": (pair_forces, pair_inputs),
}
