<!-- Each kind of activation dynamics, of gain and bias, and of transmission through sites. -->
<mujoco model="actuators">
  <option actuatorgroupdisable="3"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint damping="0.05"/>
  </default>
  <worldbody>
    <site name="anchor" pos="0.05 0.02 0.1"/>
    <site name="cylinder" pos="0.02 0.5 0.03" euler="80 10 0"/>
    <body name="upper">
      <joint name="shoulder" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
      <site name="origin" pos="0.1 0 0.04" euler="20 -30 10"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0.3" range="-120 120"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.03"/>
        <site name="insertion" pos="0.06 0 0.03"/>
        <body name="hand" pos="0.2 0 0">
          <joint name="wrist" type="ball"/>
          <geom type="box" pos="0.04 0 0" size="0.06 0.05 0.04"/>
          <site name="palm" pos="0.05 0.01 0" euler="10 20 30"/>
        </body>
      </body>
      <body name="thumb" pos="0.2 0.1 0">
        <joint name="thumb" axis="1 0 1"/>
        <geom type="capsule" fromto="0 0 0 0 0.15 0" size="0.03"/>
        <site name="tip" pos="0 0.15 0" euler="0 40 0"/>
      </body>
    </body>
    <body name="drone" pos="0 1 1">
      <freejoint name="drone"/>
      <geom type="box" size="0.15 0.1 0.02"/>
      <site name="rotor" pos="0.12 0.05 0" euler="5 10 0"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="flexor">
      <site site="anchor"/>
      <site site="origin"/>
      <site site="insertion"/>
    </spatial>
    <fixed name="shared" actuatorfrcrange="-0.4 0.6">
      <joint joint="shoulder" coef="0.5"/>
      <joint joint="elbow" coef="-0.3"/>
    </fixed>
  </tendon>
  <actuator>
    <muscle name="flexor" tendon="flexor" lengthrange="0.3 0.38" force="30"/>
    <muscle name="smooth" joint="elbow" gear="0.03" lengthrange="-0.01 0.01" scale="20"
            tausmooth="0.4" range="0.6 1.3" fvmax="1.4" vmax="3"/>
    <velocity name="first" tendon="shared" kv="0.3" gear="2" forcerange="-0.3 0.5"/>
    <velocity name="second" tendon="shared" kv="0.2"/>
    <motor name="plain" joint="thumb" gear="0.2"/>
    <general name="lengths differ" joint="shoulder" gear="-0.04" lengthrange="-0.03 0.02"
             gaintype="muscle" gainprm="0.75 1.05 20 200 0.4 1.5 1.5 1.3 1.2"
             biastype="muscle" biasprm="0.7 1.3 5 200 0.5 1.7 1.5 2 1.2"/>
    <general name="early muscle" joint="thumb" gear="0.02" lengthrange="-0.02 0.02"
             dyntype="muscle" dynprm="0.02 0.05" actearly="true" actrange="0.1 0.6"
             gaintype="muscle" gainprm="0.75 1.05 20 200 0.5 1.6 1.5 1.3 1.2"
             biastype="affine" biasprm="0.1 -2 -0.5" forcerange="-8 1"/>
    <intvelocity name="integrator" joint="shoulder" kp="2" kv="0.1" actrange="-0.05 0.1"/>
    <cylinder name="filter" joint="elbow" timeconst="0.03" area="0.3" ctrlrange="-1 0.5"/>
    <position name="exact" joint="thumb" kp="0.5" timeconst="0.004"/>
    <general name="early" joint="elbow" dyntype="filterexact" dynprm="0.01" actearly="true"
             actrange="-0.5 0.5" gaintype="affine" gainprm="0.2 0.1 -0.02"/>
    <general name="disabled" joint="elbow" dyntype="integrator" actrange="0.1 0.3" group="3"/>
    <general name="rotor" site="rotor" gear="0 0 1 0 0 0.02" dyntype="filter" dynprm="0.05"
             biastype="affine" biasprm="5 3 -0.4"/>
    <position name="reach" site="palm" refsite="tip" gear="1 0.5 0 0 0.1 0" kp="2" kv="0.2"/>
    <position name="turn" site="palm" refsite="origin" gear="0 0 0 0 0.06 0.08" kp="5" kv="1"/>
    <position name="slow turn" site="palm" refsite="anchor" gear="0 0 0 0.1 0 0" kp="5"
              timeconst="0.01"/>
    <intvelocity name="winding" site="rotor" refsite="anchor" gear="0 0 0 0 0 0.01" kp="50"
                 actrange="-9 9"/>
    <position name="piston" cranksite="insertion" slidersite="cylinder" cranklength="0.42"
              gear="2" kp="0.2" kv="0.05"/>
    <motor name="inner piston" cranksite="palm" slidersite="tip" cranklength="0.6" gear="0.3"/>
  </actuator>
  <keyframe>
    <key name="tense" act="0.5 0.2 0.3 0.05 -0.4 0.1 0.2 0.4 1 0.1 0.02"/>
  </keyframe>
</mujoco>
