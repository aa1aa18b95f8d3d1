from kinegen_runtime.native.arguments import Target, Tool
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

def search_rows(
    library: Library,
    target: Target,
    tool: Tool,
    q: Array,
    goals: Array,
    settings: Settings,
    options: object,
) -> None: ...
