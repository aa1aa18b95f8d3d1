"""Models that dd49be9 pickled mean the same today, and `join` agrees with the reference."""

import pickle

import numpy as np
import pytest

import kinegen as kg
from kinegen.model.items import closures
from kinegen.reference.kinematics import link_frames
from support import released_models
from support.project import DATA, run_python

PICKLE = DATA / "dd49be9/models.pickle"


@pytest.mark.parametrize("seed", range(4))
def test_join_places_its_markers_as_the_reference_does(seed, monkeypatch):
    def reference_poses(layout, q):
        return link_frames(layout, np.eye(4), q, np.zeros(layout.velocity_count))

    def placements():
        model = released_models.joined_everywhere(seed)
        return [m.attachment(model._scope()) for m in list(model._assembly.markers.values())[1:]]

    own = placements()
    monkeypatch.setattr(closures, "link_poses", reference_poses)
    for (_, actual), (_, expected) in zip(own, placements(), strict=True):
        np.testing.assert_allclose(actual.matrix, expected.matrix, rtol=0, atol=1e-13)


def content(model):
    """Its records, without the names that kinegen gave to loads."""
    items = [repr(item).replace(name, "") for (_, name), item in model._assembly.items.items()]
    return model.links, model.joints, model._options, model._assembly.markers, items


def test_released_pickles_open_as_what_they_were():
    stored, fresh = pickle.loads(PICKLE.read_bytes()), released_models.to_pickle()
    assert stored.pop("row") == fresh["row"]
    assert stored.pop("beam").mass == pytest.approx(fresh["beam"].mass)
    for name, model in stored.items():
        assert type(model) is kg.Model
        fresh[name]._configure({"friction": False})  # That release's default.
        for either in model, fresh[name]:
            marker = either.add(kg.MarkerBodyPosition(kg.GROUND))
            either.add(kg.Force(marker, (0, 0, 1)))
        assert content(model) == content(fresh[name])


def test_a_released_pickle_opens_before_kinegen_is_imported():
    code = f"import pickle; print(pickle.load(open({str(PICKLE)!r}, 'rb'))['everything'])"
    assert run_python("-c", code).startswith("<Model 'everything'")
