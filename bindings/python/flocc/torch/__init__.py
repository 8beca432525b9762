"""The torch.distributed backend "flocc".

Installing the package registers it. Import this only if TORCH_DEVICE_BACKEND_AUTOLOAD=0.
"""

import _flocc_torch_entry

_flocc_torch_entry.register()
