"""One call from C, through the public interface with its checks, against Pinocchio's C++."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

import kinegen as kg
from kinegen.build import extension, toolchain
from native import BUILD, HERE, library, locked, pointer, repeated
from subjects import Subject
from support.peers import ROBOTS, assert_close
from timing import Result, Timer, interleaved

EIGEN = Path("/usr/include/eigen3")
#: What Pinocchio's own build defines.
_DEFINES = (
    "NDEBUG BOOST_MPL_CFG_NO_PREPROCESSED_HEADERS BOOST_MPL_LIMIT_LIST_SIZE=30 "
    "BOOST_MPL_LIMIT_VECTOR_SIZE=30 BOOST_FUSION_INVOKE_MAX_ARITY=12"
)
_JOINTS = ["JointModelRX", "JointModelRY", "JointModelRZ", "JointModelFreeFlyer"]


def kinegen_timer(subject: Subject, *, forward: bool) -> Timer:
    package, cc = BUILD / subject.key / "export", toolchain.compiler()
    with locked(package):
        if not package.exists():
            functions = "inverse_dynamics", "forward_dynamics"
            kg.export(subject.model, package, name="robot", functions=functions)
    command = [*cc, *extension.kernel_flags(cc, native=True), f"-I{package / 'include'}"]
    sources = sorted(package.glob("src/*.c"))
    out = np.zeros(subject.robot.generalized_count)
    timer = repeated(
        library(command, HERE / "kinegen_calls.c", *sources).repeat, forward, *subject.state, out
    )
    timer(1)
    function = subject.robot.forward_dynamics if forward else subject.robot.inverse_dynamics
    assert_close(out, function(*subject.state))
    return timer


@cache
def _pinocchio() -> ctypes.CDLL:
    if not EIGEN.exists():
        raise SystemExit("this benchmark needs Eigen's headers: install libeigen3-dev")
    command = [
        "c++",
        "-std=c++17",
        "-O3",
        "-march=native",
        "-w",
        f"-I{ROBOTS.parents[2] / 'include'}",
        f"-I{EIGEN}",
    ]
    return library(
        [*command, *(f"-D{name}" for name in _DEFINES.split())], HERE / "pinocchio_calls.cpp"
    )


def results(subject: Subject) -> Iterator[Result]:
    theirs, peer, x = _pinocchio(), subject.pinocchio, subject.state[2]
    theirs.begin_model()
    for i in range(1, peer.model.njoints):
        pose = np.ascontiguousarray(peer.model.jointPlacements[i].homogeneous)
        inertia, axis = (
            peer.model.inertias[i].toDynamicParameters(),
            _JOINTS.index(peer.model.joints[i].shortname()),
        )
        theirs.add_joint(peer.model.parents[i], axis, pointer(pose), pointer(inertia))
    theirs.end_model()
    for forward, case in (False, "inverse dynamics"), (True, "forward dynamics"):
        out = np.zeros(len(x))
        given = peer.T @ x if forward else peer.a(x)
        timers = {
            "kinegen": kinegen_timer(subject, forward=forward),
            "Pinocchio": repeated(theirs.repeat, forward, peer.q, peer.v, given, out),
        }
        timers["Pinocchio"](1)
        if forward:
            assert_close(out, peer.a(subject.robot.forward_dynamics(*subject.state)))
        else:
            assert_close(peer.T.T @ out, subject.robot.inverse_dynamics(*subject.state))
        yield Result(subject.name, case, interleaved(timers), 12)
