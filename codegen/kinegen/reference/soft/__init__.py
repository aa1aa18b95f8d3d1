"""The reference for steps with soft constraints: MuJoCo's model, with dense matrices."""
