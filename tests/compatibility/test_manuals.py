"""The programs of the released manuals still run. tests/manual runs those that are today's too."""

import pytest

from make_fixtures import SCENARIOS
from support import manual

CHANGED = [path for commit in SCENARIOS for path in manual.changed_programs(commit)]


@pytest.mark.parametrize("path", CHANGED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_released_program_runs(path, tmp_path):
    manual.run(path.stem, path.read_text("utf-8"), tmp_path)
