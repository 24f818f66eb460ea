"""The stated limits of docs/limits.md. Input past one is refused before any work is spent on it."""

MAX_COLUMNS = 25_000  # that a fit reads
MAX_CLASSES = 1_000
MAX_LABEL_LENGTH = 1_000
MAX_OPTIONS_LENGTH = 4_000_000
MAX_NAME_LENGTH = 200
MAX_BUDGET_SECONDS = 366 * 86_400
# ONNX is a protobuf message, and none is larger.
MAX_BLOB_BYTES = 2**31 - 1
MAX_POSTGRES_BLOB_BYTES = 1_000_000_000
