"""The numbers that belong to a robot rather than to a call. Every program receives them."""

from __future__ import annotations

from dataclasses import replace

from kinegen.program.arrays import Array
from kinegen.program.operands import Buffer
from kinegen.program.recorder import current
from kinegen_runtime.package.settings import SettingsLayout


class SettingArrays:
    """An array for each part of a `SettingsLayout`."""

    def __init__(self, layout: SettingsLayout, buffer: Buffer | None = None) -> None:
        self.layout = layout
        self.all = Array(buffer or Buffer("settings", layout.size, "input", layout), (layout.size,))
        self.gravity: Array = self.all[layout.gravity.span]
        self.base_rotation: Array = self.all[layout.base_rotation.span]
        self.base_translation: Array = self.all[layout.base_translation.span]
        self.aux: Array = self.all[layout.aux.span]
        self.parameters: Array = self.all[layout.parameters.span]
        self.time: Array = self.all[layout.time.span]
        self.mocap: Array = self.all[layout.mocap.span]

    def copy(self, name: str) -> SettingArrays:
        """In working memory, to change and then give to a call as `using`."""
        buffer = replace(self.all.buffer, name=name, kind="scratch")
        current.get().program.scratch.append(buffer)
        copy = SettingArrays(self.layout, buffer)
        copy.all.copy_from(self.all)
        return copy
