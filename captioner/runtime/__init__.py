"""Running a model's networks, on ONNX Runtime or PyTorch."""

import os

# ONNX Runtime reads this as it is imported, and reports usage to its maker without it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
