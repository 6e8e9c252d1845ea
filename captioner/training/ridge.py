"""The one linear regression that training uses."""

import numpy as np


def ridge(scatter: np.ndarray, target: np.ndarray, strength: float) -> np.ndarray:
    """Solves `scatter @ x = target`, with x shrunk by `strength` times the scatter's mean eigenvalue."""
    shrinkage = strength * np.trace(scatter) / len(scatter) + 1e-9
    return np.linalg.solve(scatter + shrinkage * np.eye(len(scatter)), target).astype(np.float32)
