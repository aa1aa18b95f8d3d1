"""The released manuals' programs that compile every kernel, and so are slow, still run."""

import pytest

from make_fixtures import SCENARIOS
from support import manual


@pytest.mark.parametrize("path", manual.released(SCENARIOS, slow=True), ids=manual.title)
def test_a_released_program_runs(path, tmp_path):
    manual.run(path.stem, path.read_text("utf-8"), tmp_path)
