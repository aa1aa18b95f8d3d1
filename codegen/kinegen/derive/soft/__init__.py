"""Steps with MuJoCo's soft constraints and actuators."""
