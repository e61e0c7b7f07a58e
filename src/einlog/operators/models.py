"""Language models, for programs and flows. Apart from `einlog.operators`, so that a program without them loads less."""

from einlog.operators.endpoint import Endpoint
from einlog.operators.hugging_face import HuggingFace

__all__ = ["Endpoint", "HuggingFace"]
