use dragged::*;

fn main() -> Result<(), Error> {
    let (mut robot, zeros) = (Robot::new(), [0.0; GENERALIZED_COUNT]);
    robot.set_mocap(KEYFRAME_MOCAP_RAISED);
    let mut end = Advance { q_next: robot.neutral(), qd_next: zeros, aux_next: [0.5], sensordata: [0.0; 7] };
    for steps in 1..4 {
        robot.set_aux(end.aux_next);
        end = robot.advance(&end.q_next, &end.qd_next, &zeros, &[2.0], steps, &[])?;
    }
    for (rate, reading) in end.qd_next.iter().zip(end.sensordata) {
        println!("{rate} {reading}");
    }
    Ok(())
}
