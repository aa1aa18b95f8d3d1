"""Exports and packages give the plans that `kinegen.build`'s robot does, also from a warm start."""

import sys

import numpy as np
import pytest

import kinegen as kg
from support import hopping
from support.exports import C_FLAGS, CPP_FLAGS, SANITIZERS, cargo, need, numbers, run, write
from support.hopping import ACTIVE, DT, HEIGHTS, PUSH, START, STEPS

REQUEST = "optimize(stage, end, active)"
ARRAYS = {"start": START, "active": ACTIVE, "heights": HEIGHTS}
C_ARRAYS = "".join(f"const double {name}[] = {{{numbers(x)}}};\n" for name, x in ARRAYS.items())


def summary(robot):
    """Of a plan and of its successor: the cost, the iterations, and a sum over each array."""
    problem = hopping.problem(robot)
    first = robot.optimize(START, None, np.zeros((STEPS, 2)), DT, **problem)
    assert first.converged and first.controls[:, 1].max() == 60
    second = robot.optimize(
        first.q[1], first.qd[1], first, DT, shift=1, max_iterations=2, **problem
    )
    return [
        [x.cost, x.iterations, *map(np.sum, (x.q, x.qd, x.aux, x.controls, x.gains, x.wrenches))]
        for x in (first, second)
    ]


def assert_same(output):
    printed = np.array(output.split(), float).reshape(2, -1)
    np.testing.assert_allclose(printed, summary(kg.build(hopping.hopper())), rtol=1e-7)


def exported(folder, lang):
    options = {"lang": lang, "name": "hop", "functions": REQUEST, "verify": True}
    return kg.export(hopping.hopper(), folder / "hop", **options)


def test_c_and_its_refusals(tmp_path):
    folder = exported(tmp_path, "c")
    program = f"""#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include "hop.h"
enum {{ N = {STEPS}, MEMORY = HOP_OPTIMIZE_MEMORY(N) }};
{C_ARRAYS}
static double *fresh(size_t count) {{ return calloc(count, sizeof(double)); }}
static void sum(const double *x, int count) {{
    double total = 0;
    while (count--) total += x[count];
    printf("%.17g ", total);
}}
#define SOLVE(q, qd, less) hop_optimize(NULL, q, qd, &p, &plan, memory, MEMORY - less)
#define REFUSES(change, code) p = good, change; if (SOLVE(start, rest, 0) != code) return __LINE__
int main(void) {{
    const double rest[8] = {{0}}, lower[] = {{-0.2, -INFINITY}}, upper[] = {{-1, 0}};
    const double bad[] = {{NAN}};
    const hop_load push = {{HOP_LINK_TRUNK, {{0}}, {{{numbers(PUSH)}}}, KINEGEN_LOAD_WORLD, {{0}}}};
    double *memory = malloc(MEMORY * sizeof(double));
    hop_optimize_plan plan = {{N, fresh((N + 1) * 9), fresh((N + 1) * 8), fresh(N + 1),
        fresh(N * 2), fresh(N * 2 * 17), fresh(N * 6), 0, 0, 0}};
    hop_optimize_problem p = hop_optimize_defaults();
    p.dt = {DT}, p.loads = &push, p.load_count = 1;
    p.lower = (hop_optimize_series){{lower, 2}}, p.active = (hop_optimize_series){{active, N}};
    p.running_height = (hop_optimize_series){{heights, N}};
    p.final_goal = (hop_optimize_series){{start, 9}};
    for (int i = 0; i < 2; ++i, p.warm_start = 1, p.shift = 1, p.max_iterations = 2) {{
        if (SOLVE(i ? plan.q + 9 : start, i ? plan.qd + 8 : rest, 0)) return __LINE__;
        printf("%.17g %d ", plan.cost, plan.iterations);
        sum(plan.q, (N + 1) * 9), sum(plan.qd, (N + 1) * 8), sum(plan.aux, N + 1);
        sum(plan.inputs, N * 2), sum(plan.gains, N * 2 * 17), sum(plan.wrenches, N * 6);
    }}
    if (SOLVE(start, rest, 1000) != KINEGEN_BAD_VALUE) return __LINE__;
    const hop_optimize_problem good = p;
    REFUSES(p.dt = 0, KINEGEN_BAD_VALUE);
    REFUSES((p.upper = (hop_optimize_series){{upper, 2}}), KINEGEN_BAD_VALUE);
    REFUSES(p.running_height.count = 2, KINEGEN_BAD_VALUE);
    REFUSES((p.running_height = (hop_optimize_series){{bad, 1}}), KINEGEN_NOT_FINITE);
    REFUSES(p.final_goal.values = NULL, KINEGEN_NULL_ARGUMENT);
    REFUSES(p.active.values = heights, KINEGEN_BAD_FLAG);
    free(memory), free(plan.q), free(plan.qd), free(plan.aux);
    free(plan.inputs), free(plan.gains), free(plan.wrenches);
}}
"""
    sources = write(tmp_path / "main.c", program), *folder.glob("src/*.c")
    run("cc", *C_FLAGS, *SANITIZERS, f"-I{folder}/include", *sources, "-lm", "-o", tmp_path / "a")
    assert_same(run(tmp_path / "a"))


def test_cpp(tmp_path):
    need("c++")
    folder = exported(tmp_path, "cpp")
    program = f"""#include <cstdio>
#include <numeric>
#include "hop.hpp"
{C_ARRAYS}
template <class... T> void sums(const T &...x) {{
    (std::printf("%.17g ", std::accumulate(x.begin(), x.end(), 0.0)), ...);
}}
int main() {{
    static hop::OptimizePlan<{STEPS}> plan;
    const double rest[8] = {{}}, lower[] = {{-0.2, -1e300}};
    const hop::Load push = hop::Load::world(hop::LINK_TRUNK, {{0, 0, 0}}, {{{numbers(PUSH)}}});
    hop::OptimizeProblem p;
    p.dt = {DT}, p.lower = hop::series(lower), p.active = hop::series(active);
    p.running_height = hop::series(heights), p.final_goal = hop::series(start);
    hop::Vector<9> q;
    hop::Vector<8> qd;
    std::copy_n(start, 9, q.begin()), std::copy_n(rest, 8, qd.begin());
    for (int i = 0; i < 2; ++i, p.warm_start = 1, p.shift = 1, p.max_iterations = 2) {{
        hop::Robot().optimize(q, qd, p, plan, {{push}});
        std::printf("%.17g %d ", plan.cost, plan.iterations);
        sums(plan.q, plan.qd, plan.aux, plan.inputs, plan.gains, plan.wrenches);
        std::copy_n(&plan.q(1, 0), 9, q.begin()), std::copy_n(&plan.qd(1, 0), 8, qd.begin());
    }}
}}
"""
    run("cc", "-c", *folder.glob("src/*.c"), cwd=tmp_path)
    sources = write(tmp_path / "main.cpp", program), *tmp_path.glob("*.o")
    run("c++", *CPP_FLAGS, f"-I{folder}/include", *sources, "-o", tmp_path / "a")
    assert_same(run(tmp_path / "a"))


def test_rust(tmp_path):
    folder = exported(tmp_path, "rust")
    arrays = "".join(f"let {name} = [{numbers(x)}];\n" for name, x in ARRAYS.items())
    program = f"""use hop::*;
const N: usize = {STEPS};
fn main() {{
    {arrays}
    let (mut q, mut qd, mut aux) = ([[0.0; 9]; N + 1], [[0.0; 8]; N + 1], [[0.0]; N + 1]);
    let (mut inputs, mut gains) = ([[0.0; 2]; N], [[[0.0; 17]; 2]; N]);
    let mut wrenches = [[[0.0; 6]]; N];
    let (mut memory, mut q0, mut qd0) = ([0.0; optimize_memory(N)], start, [0.0; 8]);
    let loads = [Load::world(LINK_TRUNK, [0.0; 3], [{numbers(PUSH)}])];
    let mut problem = OptimizeProblem {{
        dt: {DT}, lower: &[-0.2, -Real::INFINITY], active: &active, running_height: &heights,
        final_goal: &start, loads: &loads, ..Default::default()
    }};
    for _ in 0..2 {{
        let mut plan = OptimizePlan {{
            q: &mut q, qd: &mut qd, aux: &mut aux, inputs: &mut inputs, gains: &mut gains,
            wrenches: &mut wrenches,
        }};
        let found = Robot::new().optimize(&q0, &qd0, &problem, &mut plan, &mut memory).unwrap();
        println!("{{}} {{}}", found.cost, found.iterations);
        let (gains, wrenches) = (gains.concat().concat(), wrenches.concat().concat());
        for x in [q.concat(), qd.concat(), aux.concat(), inputs.concat(), gains, wrenches] {{
            println!("{{}}", x.iter().sum::<Real>());
        }}
        (q0, qd0) = (q[1], qd[1]);
        problem = OptimizeProblem {{ warm_start: true, shift: 1, max_iterations: 2, ..problem }};
    }}
}}
"""
    write(folder / "examples/plan.rs", program)
    assert "test optimize ... ok" in cargo(folder, "test")
    assert_same(cargo(folder, "run", "--quiet", "--example", "plan"))


def test_a_package_has_the_problems_that_it_was_asked_for(tmp_path, monkeypatch):
    kg.generate(hopping.hopper(), tmp_path, name="hop_plans", functions=REQUEST)
    monkeypatch.syspath_prepend(tmp_path)
    robot = __import__("hop_plans").load()
    del sys.modules["hop_plans"]
    assert_same(" ".join(map(repr, np.ravel(summary(robot)).tolist())))
    report = kg.verify(robot, hopping.hopper())
    assert report.passed and any(check.name.startswith("optimize") for check in report.checks)
    with pytest.raises(kg.BuildError, match=r'add "optimize\(None, end, rk4\)" to functions='):
        final = hopping.problem(robot)["final"]
        robot.optimize(START, None, np.zeros((3, 8)), DT, final=final, method="rk4")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": "optimize"}, "must name the running and the final cost"),
        ({"functions": "optimize(stag, end)"}, 'Did you mean "stage"'),
        ({"functions": "optimize(stage, end, rk4, active)"}, 'must be "semi_implicit_euler"'),
        ({"functions": [REQUEST, "optimize(stage, None, active)"]}, "one optimize"),
        ({"functions": REQUEST, "float32": True}, "double precision"),
        ({"functions": REQUEST, "lang": "cuda"}, "cannot be exported for CUDA"),
    ],
)
def test_refusals(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        kg.export(hopping.hopper(), tmp_path / "hop", **options)
