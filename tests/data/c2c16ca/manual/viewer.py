import numpy as np

import kinegen as kg

model = kg.Model.from_urdf("examples/robots/arm.urdf")
run = kg.build(model).simulate(np.outer([-1, 0, 1, 2], [0, 0.5, 0.5]), None, duration=1)
with kg.view(model, run, port=0, browser=False, block=False) as viewer:
    print(viewer.url)  # Four rollouts play here until the block ends.
