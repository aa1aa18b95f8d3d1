"""Adding an item costs the same however many parts the model has."""

import copy
import sys
import tracemalloc

import pytest

import kinegen as kg


def add_one_of_each(model, number):
    link, node = model.add_link(f"link{number}", mass=kg.Parameter(f"m{number}", 1)), f"x{number}"
    joint = model.add_joint(f"joint{number}", "revolute", "base", link)
    model.add(kg.FirstOrderNode(node))
    model.add(kg.MarkerNodeODE1Coordinate(node))
    model.add(kg.MarkerNodeCoordinate(joint))
    model.add(kg.MarkerNodePosition("base"))
    point = model.add(kg.MarkerBodyPosition(link))
    stiffness = kg.Parameter(f"k{number}", 1)
    model.add(kg.SpringDamper(point, kg.MarkerBodyPosition(kg.GROUND), stiffness=stiffness))
    model.add(kg.Force(point, (0, 0, 1)))


def work_to_grow(size):
    """Lines of Python run, and the peak of memory, which shows a table that is copied whole."""
    model, lines = kg.Model(floating_base=True), 0
    model.add_link("base")
    for number in range(size):
        add_one_of_each(model, number)

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    tracer = sys.gettrace()
    tracemalloc.start()
    sys.settrace(count)
    try:
        add_one_of_each(model, size)
        return lines, tracemalloc.get_traced_memory()[1]
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()


def test_work_does_not_grow_with_the_model():
    (few_lines, few_bytes), (lines, peak) = work_to_grow(7), work_to_grow(400)
    assert lines <= few_lines
    assert peak < 1.5 * few_bytes


def test_a_refused_item_leaves_no_marker_name_or_parameter_behind():
    model = kg.Model()
    model.add_link("a", mass=kg.Parameter("m", 1))
    ends = kg.MarkerBodyPosition("a"), kg.MarkerBodyPosition(kg.GROUND)
    with pytest.raises(kg.ModelError, match='"m" is given two different values'):
        model.add(
            kg.SpringDamper(*ends, stiffness=kg.Parameter("k", 1), damping=kg.Parameter("m", 2))
        )
    assert model.add(ends[0]) == "marker0"
    model.add(kg.SpringDamper(*ends, stiffness=kg.Parameter("k", 2)))
    with pytest.raises(kg.ModelError, match='"k" is given two different values'):
        copy.deepcopy(model).add(kg.SpringDamper(*ends, stiffness=kg.Parameter("k", 3)))
