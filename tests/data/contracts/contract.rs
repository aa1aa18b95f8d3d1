//! What the Rust interface promises beside its numbers, for the two robots of exports.py.
#![forbid(unsafe_code)]

use odd::{Error, LinkId, Load, Robot, LINK_CLASS, LINK_TOOL_0, TARGET_COUNT};

const ZERO: [f64; 3] = [0.0; 3];

fn push(link: LinkId, force: f64) -> Load {
    Load::new(link, ZERO, [force, 0.0, 0.0])
}

fn buffer() {
    let robot = Robot::new();
    let mut loads = robot.load_buffer();
    let applied = Load::world(LINK_TOOL_0, ZERO, [1.0, 2.0, 3.0]);
    loads.set(push(LINK_TOOL_0, 9.0)).unwrap();
    loads.set(push(LINK_TOOL_0, 1.0)).unwrap();
    loads.add(push(LINK_TOOL_0, 2.0)).unwrap();
    loads.add(push(LINK_CLASS, f64::MAX)).unwrap();
    loads.set(applied).unwrap();
    let held = [push(LINK_TOOL_0, 3.0), push(LINK_CLASS, f64::MAX), applied];
    assert_eq!(loads.as_slice(), held);

    assert_eq!(loads.set(push(LINK_TOOL_0, f64::NAN)), Err(Error::NotFinite));
    assert_eq!(loads.add(push(LINK_CLASS, f64::MAX)), Err(Error::NotFinite));
    assert_eq!(loads.as_slice(), held);

    loads.remove(LINK_TOOL_0);
    assert_eq!(loads.as_slice(), [held[1]]);
    loads.clear();
    assert_eq!(robot.gravity(&ZERO, loads.as_slice()), robot.gravity(&ZERO, &[]));

    for i in 0..4 * TARGET_COUNT {
        loads.set(applied.at([i as f64, 0.0, 0.0])).unwrap();
    }
    assert_eq!(loads.set(held[0]), Err(Error::BufferFull));
    assert_eq!(loads.add(applied), Ok(()));
    assert_eq!(loads.as_slice().len(), 4 * TARGET_COUNT);
}

fn errors() {
    let mut robot = Robot::new();
    let short = robot.inverse_dynamics(&ZERO, &ZERO[..2], &ZERO, &[]).unwrap_err();
    assert_eq!(short.to_string(), "qd must have 3 entries, but has 2");
    let not_finite = robot.mass_matrix(&[f64::NAN; 3]).unwrap_err();
    assert_eq!(not_finite, Error::NotFinite);
    assert!(not_finite.to_string().contains("NaN"));
    let along_a_link = Load::coordinate(LINK_CLASS, 1.0);
    assert_eq!(robot.gravity(&ZERO, &[along_a_link]), Err(Error::BadTarget));
    robot.set_base_frame([ZERO; 3], ZERO);
    assert_eq!(robot.gravity(&ZERO, &[]), Err(Error::BadContext));

    let single = hopper::Robot::new();
    assert_eq!(single.gravity(&[0.0f32; 8], &[]), Err(hopper::Error::ZeroQuaternion));
    let singular = single.forward_dynamics(&single.neutral(), &[0.0; 7], &[0.0; 7], &[]).unwrap_err();
    assert_eq!(singular, hopper::Error::Singular { coordinate: 6 });
    assert_eq!(singular.to_string(), "the mass matrix is singular at joint 'hip'");
}

fn parameters() {
    let mut robot = Robot::new();
    assert_eq!((robot.parameters()[odd::PARAMETER_COUNT_0], robot.aux()), (12.0, [0.5]));
    assert_ne!(robot.passive_forces(&ZERO, &ZERO), Ok(ZERO));
    robot.set_parameters([0.0]);
    assert_eq!(robot.passive_forces(&ZERO, &ZERO), Ok(ZERO));
}

fn main() {
    parameters();
    buffer();
    errors();
    assert_eq!(LinkId::from_name("tool-0"), Some(LINK_TOOL_0));
    assert_eq!(LinkId::from_name("tool"), None);
    let hostile = "end */ \"of\\ ??/\n{{ it }} é🦾";
    assert_eq!(LinkId::from_name(hostile).map(|id| (id.index(), id.name())), Some((4, hostile)));
    let shared = Robot::new();
    std::thread::scope(|scope| scope.spawn(|| shared.gravity(&ZERO, &[])).join().unwrap().unwrap());
    println!("done");
}
