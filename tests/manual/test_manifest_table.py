"""docs/packages.md lists the manifest's keys."""

import dataclasses
import re

from kinegen_runtime.package.manifest import Manifest
from support.project import ROOT


def test_the_table_has_exactly_the_manifests_keys():
    section = (ROOT / "docs/packages.md").read_text("utf-8").partition("## Stored format")[2]
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    documented = re.findall(r"`(\w+)`", first_column)
    assert sorted(documented) == sorted(field.name for field in dataclasses.fields(Manifest))
