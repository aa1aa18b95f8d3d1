#include <cstdio>

#include "dragged.hpp"

int main()
{
    dragged::Robot robot;
    robot.set_mocap(dragged::KEYFRAME_MOCAP_RAISED);
    const dragged::Vector<7> zeros{};
    dragged::Advance end{robot.neutral(), zeros, {0.5}, {}};
    for (std::size_t steps = 1; steps < 4; ++steps) {
        robot.set_aux(end.aux_next);
        end = robot.advance(end.q_next, end.qd_next, zeros, dragged::Vector<1>{2}, steps);
    }
    for (std::size_t i = 0; i < 7; ++i) std::printf("%.17g %.17g\n", end.qd_next[i], end.sensordata[i]);
}
