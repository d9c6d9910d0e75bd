"""Other libraries' interfaces on our kernels: `sklearn`, `torchmetrics`, `monai` and `scipy`."""

from fastcxr.compat._dispatch import sklearn_report
from fastcxr.compat._patching import patch_sklearn, sklearn_is_patched, unpatch_sklearn

__all__ = ["patch_sklearn", "sklearn_is_patched", "sklearn_report", "unpatch_sklearn"]
