//! Prints what test_export_control.py expects.
use arm::*;

fn print(values: &[Real]) {
    println!("{}", values.iter().map(Real::to_string).collect::<Vec<_>>().join(" "));
}

fn show(found: IkResult) {
    print(&[&found.q[..], &[Real::from(u8::from(found.solved)), found.residual]].concat());
}

fn main() -> Result<(), Error> {
    for joint in &JOINTS {
        assert_eq!(joint_id(joint.name), Some(joint.positions.start));
        print!("{} ", joint.name);
    }
    println!();

    let (mut robot, mut options) = (Robot::new(), IkOptions::default());
    let (q0, q) = ([0.0, -0.8, 1.5], [2.9, 0.4, -1.1]);
    let tool = [[0.0, -1.0, 0.0, 0.1], [1.0, 0.0, 0.0, 0.05], [0.0, 0.0, 1.0, -0.2], [0.0, 0.0, 0.0, 1.0]];
    let pose = robot.forward_kinematics_with_tool(&q, LINK_TOOL, &tool)?;
    print(&pose.concat());
    show(robot.solve_ik(&q0, &[Goal::pose(LINK_TOOL, pose).with_tool(tool)], &options, None)?);
    show(robot.solve_ik(&q0, &[Goal::position(LINK_TOOL, [1.0, 0.0, 0.3])], &options, None)?);

    options.restarts = 0;
    options.hold[2] = true;
    let goals = [
        Goal::pose(LINK_TOOL, pose).weighted([0.0, 0.0, 0.0, 2.0, 0.0, 0.0]).in_goal_axes(),
        Goal::position(LINK_FOREARM, [0.0, 0.0, 0.4]).weighted([1.0, 1.0, 1.0, 0.0, 0.0, 0.0]),
    ];
    show(robot.solve_ik(&q0, &goals, &options, Some(&[1.0, 0.0, 0.0]))?);

    robot.set_payload(LINK_TOOL, 2.0, [0.1, 0.0, 0.05], [[3.0, 1.0, 0.0], [1.0, 4.0, 0.0], [0.0, 0.0, 5.0]])?;
    print(&robot.control_terms_with_tool(&q, &q, LINK_TOOL, &tool, &[])?.mass.concat());
    print(&[LOWER_LIMITS, UPPER_LIMITS, VELOCITY_LIMITS, EFFORT_LIMITS].concat());

    options.damping = -1.0;
    assert_eq!(robot.solve_ik(&q0, &goals, &options, None), Err(Error::BadValue));
    assert!(matches!(robot.solve_ik(&q0[1..], &goals, &options, None), Err(Error::Length { .. })));
    Ok(())
}
