"""Running a stored ONNX model."""

from typing import Any

import onnxruntime


def session(model: bytes) -> Any:
    """A session that works on the calling thread alone, so that its sums round the same way everywhere."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
