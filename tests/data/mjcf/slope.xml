<!-- A block on a slope, with an arm that dry friction holds. Without noslip, both creep. -->
<mujoco model="slope">
  <option gravity="3 1 -9" noslip_iterations="3"/>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body name="block" pos="0 0 0.0498">
      <freejoint/>
      <geom type="box" size="0.1 0.1 0.05"/>
      <body name="arm">
        <joint name="arm" frictionloss="1"/>
        <geom pos="0.05 0 0.1" size="0.05" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
