<!-- A mocap hand that drags a box by a weld, and a mocap paddle under a pendulum's bob. -->
<mujoco model="dragged">
  <option timestep="0.004" integrator="implicitfast" tolerance="1e-14"/>
  <worldbody>
    <body name="hand" mocap="true" pos="0 1 0.5" euler="0 0 30"/>
    <body name="box" pos="0 1 0.5" euler="0 0 30">
      <freejoint/>
      <geom type="box" size="0.05 0.06 0.07" contype="0" conaffinity="0"/>
      <site name="imu"/>
    </body>
    <body name="paddle" mocap="true" pos="0.4 0 0.41"><geom type="capsule" size="0.05 0.1" euler="90 0 0"/></body>
    <body name="arm" pos="0 0 0.5">
      <joint name="swing" axis="0 1 0" damping="0.1"/>
      <geom name="bob" pos="0.4 0 0" size="0.05"/>
    </body>
  </worldbody>
  <equality><weld body1="hand" body2="box"/></equality>
  <actuator><general name="motor" joint="swing" dyntype="filter" dynprm="0.02"/></actuator>
  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
    <jointpos name="angle" joint="swing"/>
    <framepos name="hand" objtype="xbody" objname="hand"/>
  </sensor>
  <keyframe><key name="raised" mpos="0 1 0.52 0.4 0 0.42" mquat="0.8 0.6 0 0 1 0 0 0"/></keyframe>
</mujoco>
