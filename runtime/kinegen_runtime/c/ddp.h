/* Gauss-Newton differential dynamic programming: the iteration around a problem's kernels.
 * The Python runtime and exports both include this file. It allocates nothing.
 *
 * A backward pass linearizes `lane_count` knots at a time, and takes a Riccati step at each. A
 * rollout tries `lane_count` step lengths at a time, and which one is taken does not depend on
 * that number.
 *
 * Where the guess's own rollout is poor, the states all start as the first, with gaps between the steps.
 * The first iterations then close those, as FDDP does (Mastalli et al., 2020). No result has gaps. */
#ifndef KINEGEN_DDP_H
#define KINEGEN_DDP_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef KINEGEN_ABI_H /* An export has it in another folder, and has included it. */
#include "kinegen_abi.h"
#endif

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "optimize rejects steps whose cost is not finite: compile it without -ffast-math"
#endif

enum {
    KINEGEN_DDP_MOST_LANES = 16,
    /* The step lengths are 1, 1/2, ..., this many. */
    KINEGEN_DDP_LENGTHS = 8,
    /* A knot's numbers start with dt and the time. */
    KINEGEN_DDP_CLOCK = 2,
    KINEGEN_DDP_STOPPED = -1
};

/* The kernels and their sizes. All but `riccati` run on lanes. */
typedef struct {
    kinegen_function step, gap, linearize, final, riccati;
    size_t lane_count;
    /* Gives each lane the same `count` numbers. */
    void (*spread)(double *lanes, const double *numbers, size_t count);
    /* Gives each lane's `count` numbers a row, `stride` after the one before. */
    void (*separate)(double *rows, size_t stride, const double *lanes, size_t count);
    size_t settings, nq, nv, aux, wrenches, knot, final_knot, model, quadratic, work;
    /* A plan's row of inputs starts with `idle` zeros, which the kernels do not see. */
    size_t idle, inputs;
    /* NULL, or the least and the greatest value of each input, to which the bounds are clipped. */
    const double *limits;
} kinegen_ddp_kernels;

/* `size` numbers for each step, `stride` apart. That is zero if all steps have the same. */
typedef struct {
    const double *values;
    size_t size, stride;
} kinegen_ddp_series;

typedef struct {
    size_t steps;
    double dt, time;
    const double *settings, *q, *qd, *aux;
    /* As the kernels on lanes read them. */
    const void *loads;
    int load_count;
    /* They have a plan's row. Without values, there is no bound. */
    kinegen_ddp_series lower, upper;
    /* What follows dt and the time in a knot's numbers, and in those of the final cost. */
    const kinegen_ddp_series *running, *final;
    size_t running_count, final_count;
    /* With `is_warm`, the plan holds an earlier one, of which `shift` steps are past. Otherwise only
     * its inputs are read. */
    int is_warm;
    size_t shift;
    int max_iterations;
    double tolerance;
    /* If it is not NULL, it is asked before each backward pass. */
    int (*should_stop)(void *argument);
    void *argument;
} kinegen_ddp_problem;

/* The states have a row more than there are steps. A row of gains is (idle + inputs, 2 nv + aux). */
typedef struct {
    double *q, *qd, *aux, *inputs, *gains, *wrenches;
    double cost;
    int iterations, converged;
    /* If a status is returned: the step at fault, which is `steps` for the final cost, and whether
     * its derivatives failed and not its values. */
    size_t failed_step;
    int failed_backward;
} kinegen_ddp_plan;

/* A rollout on lanes. */
typedef struct {
    double *states, *inputs, *wrenches;
} kinegen_ddp_trial;

typedef struct {
    const kinegen_ddp_kernels *kernels;
    const kinegen_ddp_problem *problem;
    kinegen_ddp_plan *plan;
    /* The lengths of a state, of its tangent and of a plan's row of inputs. */
    size_t nx, n, row, model_stride;
    /* For single calls. */
    double *guess, *gaps, *changes, *models, *quadratic, *knot, *state, *lower, *upper;
    /* The fraction of `gaps` that the plan has. */
    double open;
    struct {
        double *settings, *state, *inputs, *change, *gains, *length, *gap, *kept, *lower, *upper, *knot;
        double *cost, *status, *model, *quadratic;
    } lanes;
    kinegen_ddp_trial trials[2];
    double *work;
} kinegen_ddp;

/* Memory */

/* Each array starts on a cache line. */
static inline double *kinegen_ddp_take(double *memory, size_t *used, size_t count)
{
    double *const taken = memory ? memory + *used : NULL;
    *used += (count + 7) / 8 * 8;
    return taken;
}

/* Returns how many numbers it uses. `memory` may be NULL. */
static inline size_t kinegen_ddp_lay_out(
    kinegen_ddp *s, const kinegen_ddp_kernels *k, size_t steps, double *memory)
{
    const size_t w = k->lane_count, m = k->inputs;
    const size_t knot = k->knot > k->final_knot ? k->knot : k->final_knot;
    size_t used = memory ? (64 - (uintptr_t)memory % 64) % 64 / sizeof(double) : 7;
    s->kernels = k;
    s->nx = k->nq + k->nv + k->aux, s->n = 2 * k->nv + k->aux, s->row = k->idle + m;
    s->model_stride = (k->model + 7) / 8 * 8;
#define KINEGEN_TAKE(count) kinegen_ddp_take(memory, &used, count)
    s->work = KINEGEN_TAKE(k->work * w);
    s->guess = KINEGEN_TAKE(steps * s->row), s->gaps = KINEGEN_TAKE(steps * s->n);
    s->changes = KINEGEN_TAKE(steps * m), s->models = KINEGEN_TAKE(w * s->model_stride);
    s->quadratic = KINEGEN_TAKE(k->quadratic), s->knot = KINEGEN_TAKE(knot);
    s->state = KINEGEN_TAKE(s->nx), s->lower = KINEGEN_TAKE(m), s->upper = KINEGEN_TAKE(m);
    s->lanes.settings = KINEGEN_TAKE(k->settings * w), s->lanes.state = KINEGEN_TAKE(s->nx * w);
    s->lanes.inputs = KINEGEN_TAKE(m * w), s->lanes.change = KINEGEN_TAKE(m * w);
    s->lanes.gains = KINEGEN_TAKE(m * s->n * w), s->lanes.length = KINEGEN_TAKE(w);
    s->lanes.gap = KINEGEN_TAKE(s->n * w), s->lanes.kept = KINEGEN_TAKE(w);
    s->lanes.lower = KINEGEN_TAKE(m * w), s->lanes.upper = KINEGEN_TAKE(m * w);
    s->lanes.knot = KINEGEN_TAKE(knot * w), s->lanes.cost = KINEGEN_TAKE(w);
    s->lanes.status = KINEGEN_TAKE(w), s->lanes.model = KINEGEN_TAKE(k->model * w);
    s->lanes.quadratic = KINEGEN_TAKE(k->quadratic * w);
    for (int i = 0; i < 2; ++i) {
        s->trials[i].states = KINEGEN_TAKE((steps + 1) * s->nx * w);
        s->trials[i].inputs = KINEGEN_TAKE(steps * m * w);
        s->trials[i].wrenches = KINEGEN_TAKE(steps * k->wrenches * w);
    }
#undef KINEGEN_TAKE
    return used;
}

/* How many numbers of working memory a solve needs. */
static inline size_t kinegen_ddp_memory(const kinegen_ddp_kernels *kernels, size_t steps)
{
    kinegen_ddp s;
    return kinegen_ddp_lay_out(&s, kernels, steps, NULL);
}

static inline void kinegen_ddp_copy(
    double *to, size_t to_stride, const double *from, size_t from_stride, size_t count)
{
    for (size_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

/* The plan's state at a knot. */
static inline const double *kinegen_ddp_state(const kinegen_ddp *s, size_t step)
{
    const kinegen_ddp_kernels *const k = s->kernels;
    kinegen_ddp_copy(s->state, 1, s->plan->q + step * k->nq, 1, k->nq);
    kinegen_ddp_copy(s->state + k->nq, 1, s->plan->qd + step * k->nv, 1, k->nv);
    if (k->aux) kinegen_ddp_copy(s->state + k->nq + k->nv, 1, s->plan->aux + step * k->aux, 1, k->aux);
    return s->state;
}

static inline void kinegen_ddp_set_state(
    const kinegen_ddp *s, size_t step, const double *x, size_t stride)
{
    const kinegen_ddp_kernels *const k = s->kernels;
    kinegen_ddp_copy(s->plan->q + step * k->nq, 1, x, stride, k->nq);
    kinegen_ddp_copy(s->plan->qd + step * k->nv, 1, x += k->nq * stride, stride, k->nv);
    if (k->aux) kinegen_ddp_copy(s->plan->aux + step * k->aux, 1, x + k->nv * stride, stride, k->aux);
}

static inline double *kinegen_ddp_inputs(const kinegen_ddp *s, size_t step)
{
    return s->plan->inputs + step * s->row + s->kernels->idle;
}

static inline double *kinegen_ddp_gains(const kinegen_ddp *s, size_t step)
{
    return s->plan->gains + (step * s->row + s->kernels->idle) * s->n;
}

/* A knot's numbers. After the last step, those of the final cost. */
static inline const double *kinegen_ddp_knot(const kinegen_ddp *s, size_t step)
{
    const kinegen_ddp_problem *const p = s->problem;
    const int is_final = step == p->steps;
    const kinegen_ddp_series *series = is_final ? p->final : p->running;
    double *next = s->knot + KINEGEN_DDP_CLOCK;
    s->knot[0] = p->dt, s->knot[1] = p->time + (double)step * p->dt;
    for (size_t i = is_final ? p->final_count : p->running_count; i; --i, ++series) {
        kinegen_ddp_copy(next, 1, series->values + step * series->stride, 1, series->size);
        next += series->size;
    }
    return s->knot;
}

static inline double kinegen_ddp_clip(double x, double least, double most)
{
    return x < least ? least : x > most ? most : x;
}

/* Writes a step's bounds to `lower` and `upper`. */
static inline void kinegen_ddp_bounds(const kinegen_ddp *s, size_t step)
{
    const kinegen_ddp_series *const lower = &s->problem->lower, *const upper = &s->problem->upper;
    for (size_t i = 0, at = s->kernels->idle; i < s->kernels->inputs; ++i, ++at) {
        s->lower[i] = lower->values ? lower->values[step * lower->stride + at] : -HUGE_VAL;
        s->upper[i] = upper->values ? upper->values[step * upper->stride + at] : HUGE_VAL;
        if (!s->kernels->limits) continue;
        const double *const limits = s->kernels->limits + 2 * i;
        s->lower[i] = kinegen_ddp_clip(s->lower[i], limits[0], limits[1]);
        s->upper[i] = kinegen_ddp_clip(s->upper[i], limits[0], limits[1]);
    }
}

static inline int kinegen_ddp_call(const kinegen_ddp *s, kinegen_function kernel, void *const *arrays)
{
    const kinegen_call call = {
        .arrays = arrays, .load_count = s->problem->load_count, .loads = s->problem->loads,
        .work = s->work};
    return kernel(&call);
}

/* The final cost of a state in each lane, and its quadratic model. */
static inline int kinegen_ddp_final(const kinegen_ddp *s, double *states)
{
    s->kernels->spread(s->lanes.knot, kinegen_ddp_knot(s, s->problem->steps), s->kernels->final_knot);
    void *const arrays[] = {
        s->lanes.settings, states, s->lanes.knot, s->lanes.cost, s->lanes.status, s->lanes.quadratic};
    return kinegen_ddp_call(s, s->kernels->final, arrays);
}

/* The forward pass */

/* Rolls the policy out, with each lane's `length` and `kept`. A lane that fails, or whose cost passes the
 * `ceiling`, gets an infinite cost. If all do, it returns the status of the last. */
static inline int kinegen_ddp_roll_out(
    const kinegen_ddp *s, const kinegen_ddp_trial *trial, double ceiling, double *costs)
{
    const kinegen_ddp_kernels *const k = s->kernels;
    const kinegen_ddp_problem *const p = s->problem;
    const size_t w = k->lane_count, m = k->inputs;
    k->spread(trial->states, p->q, k->nq);
    k->spread(trial->states + k->nq * w, p->qd, k->nv);
    if (k->aux) k->spread(trial->states + (k->nq + k->nv) * w, p->aux, k->aux);
    for (size_t lane = 0; lane < w; ++lane) costs[lane] = 0;

    for (size_t step = 0; step <= p->steps; ++step) {
        double *const states = trial->states + step * s->nx * w, *const next = states + s->nx * w;
        int status;
        if (step < p->steps) {
            if (!step || p->lower.stride || p->upper.stride) {
                kinegen_ddp_bounds(s, step);
                k->spread(s->lanes.lower, s->lower, m), k->spread(s->lanes.upper, s->upper, m);
            }
            k->spread(s->lanes.state, kinegen_ddp_state(s, step), s->nx);
            k->spread(s->lanes.inputs, kinegen_ddp_inputs(s, step), m);
            k->spread(s->lanes.change, s->changes + step * m, m);
            k->spread(s->lanes.gains, kinegen_ddp_gains(s, step), m * s->n);
            k->spread(s->lanes.knot, kinegen_ddp_knot(s, step), k->knot);
            if (s->open > 0) k->spread(s->lanes.gap, s->gaps + step * s->n, s->n);
            void *const arrays[] = {
                s->lanes.settings, states, s->lanes.knot, s->lanes.state, s->lanes.inputs,
                s->lanes.change, s->lanes.gains, s->lanes.length, s->lanes.gap, s->lanes.kept,
                s->lanes.lower, s->lanes.upper, next, trial->inputs + step * m * w,
                trial->wrenches + step * k->wrenches * w, s->lanes.cost, s->lanes.status};
            status = kinegen_ddp_call(s, k->step, arrays);
        } else {
            status = kinegen_ddp_final(s, states);
        }

        size_t running = 0;
        for (size_t lane = 0; lane < w && !status; ++lane) {
            costs[lane] += s->lanes.cost[lane];
            if (s->lanes.status[lane] == 0 && costs[lane] < ceiling) {
                ++running;
                continue;
            }
            /* The lane goes back to the plan, since a wild state would take the slow branches. */
            costs[lane] = HUGE_VAL;
            if (step == p->steps) continue;
            kinegen_ddp_copy(next + lane, w, kinegen_ddp_state(s, step + 1), 1, s->nx);
        }
        if (!running) {
            for (size_t lane = 0; lane < w; ++lane) costs[lane] = HUGE_VAL;
            s->plan->failed_step = step;
            return status ? status : s->lanes.status[0] != 0 ? (int)s->lanes.status[0] : KINEGEN_OVERFLOW;
        }
    }
    return KINEGEN_OK;
}

/* Makes one lane of a rollout the plan. */
static inline void kinegen_ddp_accept(
    const kinegen_ddp *s, const kinegen_ddp_trial *trial, size_t lane, double cost)
{
    const size_t w = s->kernels->lane_count, m = s->kernels->inputs, count = s->kernels->wrenches;
    for (size_t step = 0; step <= s->problem->steps; ++step) {
        kinegen_ddp_set_state(s, step, trial->states + step * s->nx * w + lane, w);
        if (step == s->problem->steps) break;
        kinegen_ddp_copy(kinegen_ddp_inputs(s, step), 1, trial->inputs + step * m * w + lane, w, m);
    }
    kinegen_ddp_copy(s->plan->wrenches, 1, trial->wrenches + lane, w, s->problem->steps * count);
    s->plan->cost = cost;
}

/* Gives the lanes this length and its halves. Each keeps (1 - length) times the fraction `open`. */
static inline void kinegen_ddp_set_lengths(const kinegen_ddp *s, double length, double open)
{
    for (size_t lane = 0; lane < s->kernels->lane_count; ++lane, length /= 2) {
        s->lanes.length[lane] = length, s->lanes.kept[lane] = (1 - length) * open;
    }
}

/* From the longest step that meets Armijo's condition, it goes on halving while that lowers the cost.
 * `slope` is the cost's derivative by the length. Returns the length that it takes, or zero.
 * A rollout here has no gaps. */
static inline double kinegen_ddp_line_search(const kinegen_ddp *s, double slope)
{
    const double armijo = 1e-4, as_predicted = 0.75, start = s->plan->cost;
    const size_t w = s->kernels->lane_count;
    const kinegen_ddp_trial *best = NULL;
    double costs[KINEGEN_DDP_MOST_LANES], least = start, taken = 0, length = 1;
    size_t best_lane = 0;
    for (size_t i = 0, lane = 0; i < KINEGEN_DDP_LENGTHS; lane = ++i % w, length /= 2) {
        const kinegen_ddp_trial *const trial = s->trials + i / w % 2;
        if (!lane) {
            kinegen_ddp_set_lengths(s, length, 0);
            kinegen_ddp_roll_out(s, trial, least, costs);
        }
        if (costs[lane] < (best ? least : start + armijo * length * slope)) {
            best = trial, best_lane = lane, least = costs[lane], taken = length;
            if (least - start <= as_predicted * (length - length * length / 2) * slope) break;
        } else if (best) {
            break;
        }
    }
    if (best) kinegen_ddp_accept(s, best, best_lane, least);
    return taken;
}

/* The same for a plan with gaps, which a step closes by its length. The cost may rise, by up to twice
 * what the quadratic model predicts. `predicted` is that model's change for the length one. */
static inline double kinegen_ddp_gap_search(kinegen_ddp *s, double predicted)
{
    const double allowed = predicted > 0 ? 2 * predicted : predicted / 10, start = s->plan->cost;
    const size_t w = s->kernels->lane_count;
    double costs[KINEGEN_DDP_MOST_LANES], length = 1;
    for (size_t i = 0, lane = 0; i < KINEGEN_DDP_LENGTHS; lane = ++i % w, length /= 2) {
        if (!lane) {
            kinegen_ddp_set_lengths(s, length, s->open);
            kinegen_ddp_roll_out(s, s->trials, allowed > 0 ? start + length * allowed : start, costs);
        }
        if (costs[lane] < start + length * allowed) {
            kinegen_ddp_accept(s, s->trials, lane, costs[lane]);
            s->open *= 1 - length;
            return length;
        }
    }
    return 0;
}

/* The backward pass */

/* Gives the lanes the plan's steps from `first`, of which there are `count`. */
static inline void kinegen_ddp_gather(const kinegen_ddp *s, size_t first, size_t count)
{
    const size_t w = s->kernels->lane_count;
    for (size_t lane = 0; lane < w; ++lane) {
        const size_t step = first + (lane < count ? lane : 0);
        kinegen_ddp_copy(s->lanes.state + lane, w, kinegen_ddp_state(s, step), 1, s->nx);
        kinegen_ddp_copy(s->lanes.inputs + lane, w, kinegen_ddp_inputs(s, step), 1, s->kernels->inputs);
        kinegen_ddp_copy(s->lanes.knot + lane, w, kinegen_ddp_knot(s, step), 1, s->kernels->knot);
    }
}

/* Writes the changes and the gains. The sums are the slope gᵀk, Σ Hᵢᵢ uᵢ², and the gaps' cost. */
static inline int kinegen_ddp_backward(const kinegen_ddp *s, double damping, double sums[3])
{
    const kinegen_ddp_kernels *const k = s->kernels;
    const size_t w = k->lane_count, m = k->inputs;
    size_t *const step = &s->plan->failed_step;
    sums[0] = sums[1] = sums[2] = 0;
    *step = s->problem->steps;
    k->spread(s->lanes.state, kinegen_ddp_state(s, *step), s->nx);
    int status = kinegen_ddp_final(s, s->lanes.state);
    kinegen_ddp_copy(s->quadratic, 1, s->lanes.quadratic, w, k->quadratic);

    while (*step && !status) {
        const size_t count = *step < w ? *step : w, first = *step - count;
        kinegen_ddp_gather(s, first, count);
        void *const arrays[] = {
            s->lanes.settings, s->lanes.state, s->lanes.knot, s->lanes.inputs, s->lanes.model};
        if ((status = kinegen_ddp_call(s, k->linearize, arrays))) return *step = first, status;
        k->separate(s->models, s->model_stride, s->lanes.model, k->model);

        while (*step > first && !status) {
            kinegen_ddp_bounds(s, --*step);
            void *const own[] = {
                (void *)s->problem->settings, s->models + (*step - first) * s->model_stride, s->knot,
                kinegen_ddp_inputs(s, *step), s->lower, s->upper, s->gaps + *step * s->n,
                (void *)&s->open, &damping, s->quadratic, s->changes + *step * m,
                kinegen_ddp_gains(s, *step), sums};
            status = kinegen_ddp_call(s, k->riccati, own);
            if (!status && !isfinite(sums[0] + sums[1] + sums[2])) status = KINEGEN_OVERFLOW;
        }
    }
    /* Any other knot's gains that are not finite have shown in the sums of the knot before. */
    for (size_t i = 0; i < m * s->n && !status; ++i) {
        if (!isfinite(kinegen_ddp_gains(s, 0)[i])) status = KINEGEN_OVERFLOW;
    }
    return status;
}

/* The solver */

/* Drops the first `shift` rows, and repeats the last. */
static inline void kinegen_ddp_shift(double *rows, size_t count, size_t size, size_t shift)
{
    for (size_t i = 0; i + 1 < count && size && shift; ++i) {
        const size_t from = shift < count - i ? i + shift : count - 1;
        memcpy(rows + i * size, rows + from * size, size * sizeof(double));
    }
}

/* Makes the rollout of the plan's inputs and gains the plan. */
static inline int kinegen_ddp_follow(const kinegen_ddp *s)
{
    double costs[KINEGEN_DDP_MOST_LANES];
    memset(s->changes, 0, s->problem->steps * s->kernels->inputs * sizeof(double));
    kinegen_ddp_set_lengths(s, 0, 0);
    const int status = kinegen_ddp_roll_out(s, s->trials, HUGE_VAL, costs);
    if (!status) kinegen_ddp_accept(s, s->trials, 0, costs[0]);
    return status;
}

/* Gives the plan the guess's inputs and no gains, and the start as each of its states. */
static inline void kinegen_ddp_reset(const kinegen_ddp *s)
{
    const kinegen_ddp_kernels *const k = s->kernels;
    const kinegen_ddp_problem *const p = s->problem;
    memcpy(s->plan->inputs, s->guess, p->steps * s->row * sizeof(double));
    memset(s->plan->gains, 0, p->steps * s->row * s->n * sizeof(double));
    kinegen_ddp_copy(s->state, 1, p->q, 1, k->nq);
    kinegen_ddp_copy(s->state + k->nq, 1, p->qd, 1, k->nv);
    kinegen_ddp_copy(s->state + k->nq + k->nv, 1, p->aux, 1, k->aux);
    for (size_t step = 0; step <= p->steps; ++step) kinegen_ddp_set_state(s, step, s->state, 1);
}

/* Writes the gaps of a plan that was reset, and returns its cost. That is not finite if it fails. */
static inline double kinegen_ddp_measure_gaps(const kinegen_ddp *s)
{
    const size_t w = s->kernels->lane_count, steps = s->problem->steps;
    double cost = 0;
    for (size_t first = 0; first < steps; first += w) {
        const size_t count = steps - first < w ? steps - first : w;
        kinegen_ddp_gather(s, first, count);
        void *const arrays[] = {
            s->lanes.settings, s->lanes.state, s->lanes.knot, s->lanes.inputs, s->lanes.gap,
            s->lanes.cost, s->lanes.status};
        if (kinegen_ddp_call(s, s->kernels->gap, arrays)) return HUGE_VAL;
        for (size_t lane = 0; lane < count; ++lane) {
            cost += s->lanes.status[lane] == 0 ? s->lanes.cost[lane] : HUGE_VAL;
            kinegen_ddp_copy(s->gaps + (first + lane) * s->n, 1, s->lanes.gap + lane, w, s->n);
        }
    }
    if (kinegen_ddp_final(s, s->lanes.state) || s->lanes.status[0] != 0) return HUGE_VAL;
    return cost + s->lanes.cost[0];
}

/* The damping after a step of this length. It is negative once no more would help. */
static inline double kinegen_ddp_next_damping(double damping, double length)
{
    const double least = 1e-4, most = 1e8;
    if (length >= 0.5) return damping > least ? damping / 10 : 0;
    return length >= 0.05 ? damping : damping < least ? least : damping < most ? damping * 10 : -1;
}

static inline int kinegen_ddp_is_stopped(const kinegen_ddp_problem *p)
{
    return p->should_stop && p->should_stop(p->argument);
}

/* Iterates until the gaps have closed. Returns whether they did, with a cost below `ceiling`. */
static inline int kinegen_ddp_close_gaps(kinegen_ddp *s, double ceiling)
{
    double damping = 0, sums[3];
    for (s->open = 1; s->open > 0 && damping >= 0;) {
        if (kinegen_ddp_is_stopped(s->problem) || kinegen_ddp_backward(s, damping, sums)) break;
        if (++s->plan->iterations < s->problem->max_iterations) {
            damping = kinegen_ddp_next_damping(damping, kinegen_ddp_gap_search(s, sums[0] / 2 + sums[2]));
        } else {
            s->open = 0, s->plan->cost = ceiling;
            kinegen_ddp_line_search(s, 0);
        }
    }
    const int is_closed = s->open == 0;
    s->open = 0;
    return is_closed && s->plan->cost < ceiling;
}

/* Makes a first plan without gaps. An earlier plan's gains act in its rollout. */
static inline int kinegen_ddp_start(kinegen_ddp *s)
{
    /* A guess is poor if its rollout costs this many times as much as staying at the start. */
    const double poor = 2;
    const kinegen_ddp_kernels *const k = s->kernels;
    const kinegen_ddp_problem *const p = s->problem;
    kinegen_ddp_plan *const plan = s->plan;
    k->spread(s->lanes.settings, p->settings, k->settings);
    kinegen_ddp_shift(plan->inputs, p->steps, s->row, p->shift);
    if (p->is_warm) {
        kinegen_ddp_shift(plan->q, p->steps + 1, k->nq, p->shift);
        kinegen_ddp_shift(plan->qd, p->steps + 1, k->nv, p->shift);
        kinegen_ddp_shift(plan->aux, p->steps + 1, k->aux, p->shift);
        kinegen_ddp_shift(plan->gains, p->steps, s->row * s->n, p->shift);
    }
    for (size_t step = 0; step < p->steps; ++step) {
        memset(plan->inputs + step * s->row, 0, k->idle * sizeof(double));
        memset(plan->gains + step * s->row * s->n, 0, k->idle * s->n * sizeof(double));
        if (p->is_warm) continue;
        double *const u = kinegen_ddp_inputs(s, step);
        kinegen_ddp_bounds(s, step);
        for (size_t i = 0; i < k->inputs; ++i) u[i] = kinegen_ddp_clip(u[i], s->lower[i], s->upper[i]);
    }
    if (p->is_warm) return kinegen_ddp_follow(s);

    memcpy(s->guess, plan->inputs, p->steps * s->row * sizeof(double));
    kinegen_ddp_reset(s);
    const double at_start = p->max_iterations ? kinegen_ddp_measure_gaps(s) : HUGE_VAL;
    const int status = kinegen_ddp_follow(s);
    const double of_guess = status ? HUGE_VAL : plan->cost;
    if (!(of_guess > poor * at_start)) return status;
    kinegen_ddp_reset(s);
    plan->cost = at_start;
    if (kinegen_ddp_close_gaps(s, of_guess)) return KINEGEN_OK;
    kinegen_ddp_reset(s);
    return kinegen_ddp_follow(s);
}

/* After a backward pass: Σ Vᵢᵢ xᵢ² at the start, where each position counts as the largest. */
static inline double kinegen_ddp_state_squares(const kinegen_ddp *s)
{
    const kinegen_ddp_kernels *const k = s->kernels;
    const size_t width = k->quadratic / (s->n + k->inputs + 1);
    const double *const x = kinegen_ddp_state(s, 0);
    double largest = 0, sum = 0;
    for (size_t i = 0; i < k->nq; ++i) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    for (size_t i = 0; i < s->n; ++i) {
        const double entry = i < k->nv ? largest : x[i + k->nq - k->nv];
        sum += s->quadratic[i * width + i] * entry * entry;
    }
    return sum;
}

/* The inputs must be finite, and the bounds must not cross. `memory` has kinegen_ddp_memory() numbers.
 *
 * The plan has converged if, without damping, the quadratic model predicts a decrease of at most
 * `tolerance` times the cost, or of what round-off in the inputs and the start would cost. Its gains
 * are always those of its own states. */
static inline int kinegen_ddp_solve(
    const kinegen_ddp_kernels *kernels, const kinegen_ddp_problem *problem, kinegen_ddp_plan *plan,
    double *memory)
{
    const double round_off = 1e-12;
    kinegen_ddp s;
    kinegen_ddp_lay_out(&s, kernels, problem->steps, memory);
    s.problem = problem, s.plan = plan, s.open = 0;
    plan->iterations = plan->converged = plan->failed_backward = 0;
    int status = kinegen_ddp_start(&s);
    if (status) return status;

    double damping = 0, sums[3];
    /* The cost at which the damping was last dropped, to test for convergence. */
    double tested = HUGE_VAL;
    for (int is_stuck = 0;;) {
        if (kinegen_ddp_is_stopped(problem)) return KINEGEN_DDP_STOPPED;
        if ((status = kinegen_ddp_backward(&s, damping, sums))) return plan->failed_backward = 1, status;
        const double noise = round_off * round_off * (sums[1] + kinegen_ddp_state_squares(&s));
        if (-sums[0] / 2 <= problem->tolerance * plan->cost + noise) {
            plan->converged = damping == 0;
            if (plan->converged) return KINEGEN_OK;
            is_stuck = plan->cost >= tested, damping = 0, tested = plan->cost;
            continue;
        }
        if (is_stuck || plan->iterations >= problem->max_iterations) return KINEGEN_OK;
        ++plan->iterations;
        damping = kinegen_ddp_next_damping(damping, kinegen_ddp_line_search(&s, sums[0]));
        if (damping < 0) is_stuck = 1, damping = 0;
    }
}

#endif
