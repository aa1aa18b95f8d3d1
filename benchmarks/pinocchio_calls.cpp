// Pinocchio's C++ algorithms behind a C interface. The model comes joint by joint, because the
// prebuilt URDF parser cannot be linked into code that is compiled with -march=native.
#include <pinocchio/fwd.hpp>

#include <pinocchio/multibody.hpp>
#include <pinocchio/algorithm/aba.hpp>
#include <pinocchio/algorithm/rnea.hpp>

#include <memory>
#include <string>

namespace pin = pinocchio;

static pin::Model model;
static std::unique_ptr<pin::Data> data;

extern "C" void begin_model() {
    model = pin::Model();
    model.gravity.linear() << 0, 0, -9.80665;
}

// `axis` is 0, 1 or 2 for a revolute joint and 3 for a floating one. `pose` is row-major 4 x 4.
extern "C" void add_joint(int parent, int axis, const double *pose, const double *inertia) {
    const pin::JointModel joints[] = {
        pin::JointModelRX(), pin::JointModelRY(), pin::JointModelRZ(), pin::JointModelFreeFlyer()};
    const Eigen::Matrix4d placement = Eigen::Map<const Eigen::Matrix4d>(pose).transpose();
    const auto id = model.addJoint(parent, joints[axis], pin::SE3(placement), std::to_string(model.njoints));
    const Eigen::Matrix<double, 10, 1> parameters(inertia);
    model.appendBodyToJoint(id, pin::Inertia::FromDynamicParameters(parameters));
}

extern "C" void end_model() { data = std::make_unique<pin::Data>(model); }

extern "C" void repeat(int forward, long count, const double *q_, const double *v_, const double *x_, double *out) {
    const Eigen::VectorXd q = Eigen::VectorXd::Map(q_, model.nq);
    const Eigen::VectorXd v = Eigen::VectorXd::Map(v_, model.nv), x = Eigen::VectorXd::Map(x_, model.nv);
    for (long i = 0; i < count; ++i) {
        if (forward) pin::aba(model, *data, q, v, x);
        else pin::rnea(model, *data, q, v, x);
        asm volatile("" ::: "memory");
    }
    Eigen::VectorXd::Map(out, model.nv) = forward ? data->ddq : data->tau;
}
