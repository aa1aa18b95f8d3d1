<!-- An arm with an inertia box, and a blade with the ellipsoid model. -->
<mujoco model="paddle">
  <option density="900" viscosity="0.1" integrator="implicitfast"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="arm">
      <joint name="shoulder" axis="0 1 0"/>
      <geom size="0.05" pos="0.2 0 0"/>
      <body name="blade" pos="0.4 0 0">
        <joint name="wrist" axis="1 0 1"/>
        <geom type="box" size="0.1 0.05 0.01" pos="0.1 0 0" fluidshape="ellipsoid"/>
      </body>
    </body>
  </worldbody>
</mujoco>
