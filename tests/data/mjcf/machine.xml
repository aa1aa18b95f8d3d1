<!-- Every kind of limit, friction, equality and actuator. -->
<mujoco model="machine">
  <option timestep="0.004"/>
  <default>
    <geom contype="0" conaffinity="0" type="capsule" size="0.03"/>
  </default>
  <worldbody>
    <site name="hook" pos="0.5 0.1 0.6" euler="0 20 10"/>
    <body name="trunk" pos="0 0 1">
      <joint name="turn" axis="0 0 1" range="-10 15" margin="0.02" frictionloss="0.3" damping="0.5"
        armature="0.02" actuatorfrcrange="-1.5 2"/>
      <geom fromto="0 -0.1 0 0 0.1 0"/>
      <body name="left" pos="0 0.1 0">
        <joint name="left" axis="0 1 0" ref="10" damping="0.2" stiffness="1" armature="0.01"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body name="hand" pos="0.3 0 0">
          <joint name="wrist" type="ball" range="0 20" frictionloss="0.02" damping="0.01" armature="0.002"/>
          <geom fromto="0 0 0 0.1 0.05 0"/>
        </body>
      </body>
      <body name="right" pos="0 -0.1 0">
        <joint name="right" axis="0 1 0" armature="0.01" solreffriction="0.05 1" frictionloss="0.1"/>
        <joint name="reach" type="slide" axis="1 0 0" range="-0.02 0.03" solreflimit="0.004 0.7"/>
        <geom fromto="0 0 0 0.3 0 0"/>
      </body>
    </body>
    <body name="load" pos="0.5 0.1 0.9" euler="10 0 30">
      <freejoint/>
      <geom type="box" size="0.05 0.08 0.03" pos="0.01 0.02 0"/>
      <site name="eye" pos="0 0 -0.28"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="across" range="-0.1 0.4" frictionloss="0.05" damping="0.3" stiffness="2">
      <joint joint="left" coef="1"/>
      <joint joint="right" coef="-0.7"/>
    </fixed>
    <fixed name="along" damping="0.4">
      <joint joint="turn" coef="0.5"/>
      <joint joint="reach" coef="3"/>
    </fixed>
  </tendon>
  <equality>
    <weld body1="hand" body2="load" anchor="0.02 0 0.01" torquescale="0.3" solref="0.05 1"/>
    <connect site1="hook" site2="eye" solref="0.2 1" solimp="0.3 0.8 0.1"/>
    <joint joint1="reach" joint2="left" polycoef="0.01 0.1 0.2 -0.1 0.05" solref="0.1 1"/>
    <tendon tendon1="along" solref="0.3 1" solimp="0.2 0.4 0.1"/>
    <connect body1="right" anchor="0 0 0" active="false"/>
  </equality>
  <actuator>
    <position name="aim" joint="turn" kp="5" kv="1" ctrlrange="-0.5 0.5"/>
    <velocity name="pace" joint="right" kv="0.8" gear="2" forcerange="-0.6 0.5"/>
    <general name="pinch" tendon="across" gaintype="affine" gainprm="1 0.3 -0.4" biastype="affine"
      biasprm="0.1 -1 -0.5"/>
    <general name="push" tendon="along" gaintype="affine" gainprm="1 0.5 -0.3" biastype="affine"
      biasprm="0.1 -1 -0.6" ctrlrange="-0.4 0.6"/>
  </actuator>
</mujoco>
