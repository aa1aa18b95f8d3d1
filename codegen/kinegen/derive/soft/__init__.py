"""Steps with soft constraints and actuators, by MuJoCo's model.

Each constraint row has a Jacobian J, a reference acceleration a_ref and a regulariser R. With
z = J a - a_ref, the accelerations minimise ½ aᵀM a - τᵀa + Σ s(z), and a row's force is -∂s/∂z.
"""
