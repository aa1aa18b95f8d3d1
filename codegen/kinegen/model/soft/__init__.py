"""SoftSystem constraints and actuators, as MuJoCo defines them."""
