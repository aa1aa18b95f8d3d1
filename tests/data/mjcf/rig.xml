<!-- Every smooth feature that the reader knows, on few coordinates. -->
<mujoco model="rig">
  <option gravity="0.3 -0.2 -9" timestep="0.003"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <site name="mark" pos="1 2 3"/>
    <body name="arm" pos="0.1 0.2 1" euler="10 20 30" gravcomp="0.7">
      <joint name="lift" type="slide" axis="0 1 2" ref="0.2" stiffness="30" springref="0.1" damping="2"/>
      <joint name="joint1" axis="1 0 1" pos="0.1 0 0.05" ref="25" armature="0.02" damping="0.3"/>
      <geom type="box" size="0.1 0.05 0.2" pos="0 0.1 0" euler="0 15 5"/>
      <body pos="0 0.3 0" euler="0 40 0">
        <joint name="wrist" type="ball" pos="0 -0.05 0.02" stiffness="3" damping="0.1" armature="0.01"/>
        <geom type="ellipsoid" size="0.05 0.08 0.1" pos="0.1 0 0"/>
        <site name="arm" pos="0.2 0 0" euler="0 0 45"/>
      </body>
    </body>
    <body name="stone" pos="1 0 0.5" euler="30 0 10">
      <joint name="free" type="free" stiffness="5" damping="0.2" armature="0.03"/>
      <geom type="box" size="0.1 0.15 0.05" pos="0.02 0 0.03"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="belt" stiffness="20" damping="0.5" springlength="-0.1 0.3">
      <joint joint="lift" coef="2"/>
      <joint joint="joint1" coef="-0.5"/>
    </fixed>
  </tendon>
  <actuator>
    <position name="servo" joint="lift" kp="40" kv="2" gear="1.5" armature="0.1" damping="0.2" ctrlrange="-1 2"/>
    <motor tendon="belt" gear="3" damping="0.05"/>
    <velocity joint="wrist" kv="0.2" gear="1.5 -2 0.5" damping="0.02" armature="0.003"/>
    <motor joint="free" gear="1 2 3 0 0 0"/>
    <motor jointinparent="free" gear="0 1 0 0.3 -0.2 0.1"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0.1 0.2  0.5 0.5 -0.5 0.5  1 2 3 0.6 0 0.8 0" qvel="1 2  3 4 5  6 7 8 9 10 11" ctrl="0.5 -0.5 1 2 3"/>
  </keyframe>
</mujoco>
