from typing import Any

from numpy.typing import ArrayLike

from kinegen_runtime.package.manifest import Manifest

def payload(
    manifest: Manifest, link: int, mass: ArrayLike, com: ArrayLike, inertia: ArrayLike | None
) -> dict[str, Any]: ...
