"""The entry point that every `import torch` runs.

It lies outside the package, so that a program that does not use flocc never loads it.
"""

from typing import Any


def _create(*arguments: Any) -> Any:
    from flocc.torch.group import ProcessGroup

    return ProcessGroup(*arguments)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend("flocc", _create, devices=["cpu"])
