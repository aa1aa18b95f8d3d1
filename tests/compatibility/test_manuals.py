"""The programs of the released manuals still run. tests/manual runs those that are today's too."""

import pytest

from make_fixtures import SCENARIOS
from support import manual


@pytest.mark.parametrize("path", manual.released(SCENARIOS, slow=False), ids=manual.title)
def test_a_released_program_runs(path, tmp_path):
    manual.run(path.stem, path.read_text("utf-8"), tmp_path)
