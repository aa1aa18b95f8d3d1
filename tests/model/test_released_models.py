"""What release 0.1.0 hashed and pickled means the same today."""

import dataclasses
import pickle

import numpy as np
import pytest

import kinegen as kg
from kinegen.model.fingerprint import fingerprint, later_field
from kinegen.model.item import Item
from kinegen.model.items import closures
from kinegen.reference import rotation
from kinegen.reference.kinematics import link_frames
from support import flexible_rigs, released_models, rigs
from support.project import ARM, DATA, HOPPER, run_python

PICKLE = DATA / "dd49be9/models.pickle"


@pytest.mark.parametrize(
    ("make", "start"),
    [
        (lambda: kg.Model.from_urdf(ARM), "4a7ce39557565e88"),
        (lambda: kg.Model.from_urdf(HOPPER), "b84ffc2500abc561"),
        (rigs.everything, "dc4acd166f0f3b82"),
        (rigs.constrained, "b134316ab7a9f48a"),
        (rigs.geared, "9c1942c9ff217865"),
        (flexible_rigs.planar_items, "e799853155f9b4d8"),
        (flexible_rigs.zip_line, "33567c5afd5af2c8"),
    ],
)
def test_fingerprints_are_the_released_ones(make, start):
    assert make().fingerprint.startswith(start)


@pytest.mark.parametrize("seed", range(4))
def test_join_rounds_as_the_reference_does(seed, monkeypatch):
    """The release took these poses from the reference, and each turn from its rotation vector.
    Their last bits depend on the CPU.
    """

    def reference_poses(layout, q):
        return link_frames(layout, np.eye(4), q, np.zeros(layout.velocity_count))

    own = released_models.joined_everywhere(seed).fingerprint
    monkeypatch.setattr(rotation, "about", lambda axis, angle: rotation.from_vector(axis * angle))
    monkeypatch.setattr(closures, "link_poses", reference_poses)
    assert released_models.joined_everywhere(seed).fingerprint == own


def test_released_pickles_open_as_what_they_were():
    stored, fresh = pickle.loads(PICKLE.read_bytes()), released_models.to_pickle()
    assert stored.pop("row") == fresh["row"]
    assert stored.pop("beam").mass == pytest.approx(fresh["beam"].mass)
    for name, model in stored.items():
        assert type(model) is kg.Model
        for either in model, fresh[name]:
            marker = either.add(kg.MarkerBodyPosition(kg.GROUND))
            either.add(kg.Force(marker, (0, 0, 1)))
        assert model.fingerprint == fresh[name].fingerprint


def test_a_released_pickle_opens_before_kinegen_is_imported():
    code = f"import pickle; print(pickle.load(open({str(PICKLE)!r}, 'rb'))['everything'])"
    assert run_python("-c", code).startswith("<Model 'everything'")


def test_a_later_field_counts_only_away_from_its_default():
    def spring(*later):
        return dataclasses.make_dataclass(
            "Spring", [("stiffness", float), *later], bases=(Item,), frozen=True
        )

    released, today = spring()(2.0), spring(("preload", float, later_field(0.0)))
    assert fingerprint((today(2.0),)) == fingerprint((released,))
    assert fingerprint((today(2.0, preload=1.0),)) != fingerprint((released,))

    unpickled = today.__new__(today)  # As pickle does it.
    vars(unpickled).update(vars(released))
    assert unpickled == today(2.0)
