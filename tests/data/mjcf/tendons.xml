<!-- Every kind of segment of a spatial tendon, and everything that can act on one. -->
<mujoco model="tendons">
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint damping="0.02" armature="0.002"/>
  </default>
  <worldbody>
    <site name="origin" pos="-0.2 0.01 0.03"/>
    <site name="above" pos="0 0 0.2"/>
    <site name="hook" pos="0.1 0.3 0.4"/>
    <geom name="shoulder" type="sphere" size="0.07"/>
    <body name="upper">
      <joint name="shoulder" type="ball"/>
      <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/>
      <site name="middle" pos="0.15 0.01 0.03"/>
      <geom name="elbow" type="cylinder" size="0.05 0.02" pos="0.3 0 0" euler="80 5 0"/>
      <site name="behind" pos="0.31 0 0.09"/>
      <site name="within" pos="0.3 0.01 0.01"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0"/>
        <joint name="reach" type="slide" axis="1 0 0" stiffness="200"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.25 0 0"/>
        <site name="wrist" pos="0.15 -0.02 0.04"/>
        <site name="tip" pos="0.25 0 0"/>
        <site name="roaming" pos="0.04 0 0.02"/>
        <geom name="ring" type="sphere" size="0.02" pos="0.05 0 0.06"/>
        <site name="eye" pos="0.05 0 0.06"/>
      </body>
    </body>
    <body name="weight" pos="0.1 0.3 0.1">
      <freejoint/>
      <geom type="box" size="0.03 0.04 0.05"/>
      <site name="top" pos="0.01 0 0.05"/>
      <site name="bottom" pos="0 0.01 -0.05"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="extensor" damping="3" range="0 0.67" margin="0.01">
      <site site="origin"/><geom geom="shoulder" sidesite="above"/><site site="middle"/>
      <geom geom="elbow" sidesite="behind"/><site site="wrist"/><site site="tip"/>
    </spatial>
    <spatial name="shortest" stiffness="20" frictionloss="0.5">
      <site site="origin"/><geom geom="shoulder"/><site site="middle"/>
      <pulley divisor="2"/><site site="middle"/><geom geom="elbow"/><site site="tip"/>
    </spatial>
    <spatial name="threaded" stiffness="30" springlength="0.6 0.65">
      <site site="middle"/><geom geom="ring" sidesite="eye"/><site site="bottom"/>
      <pulley divisor="3"/><site site="hook"/><geom geom="elbow" sidesite="within"/><site site="tip"/>
    </spatial>
    <spatial name="either" damping="2">
      <site site="middle"/><geom geom="elbow" sidesite="roaming"/><site site="tip"/>
    </spatial>
    <spatial name="cord" stiffness="200" damping="8" springlength="0 0.25">
      <site site="hook"/><site site="top"/>
    </spatial>
    <spatial name="stay"><site site="above"/><site site="wrist"/></spatial>
    <fixed name="bend"><joint joint="elbow" coef="0.1"/></fixed>
  </tendon>
  <equality><tendon tendon1="stay" tendon2="bend" polycoef="0 0.5 0.3 0 0" solref="0.1 1"/></equality>
  <actuator>
    <motor name="pull" tendon="extensor" gear="-4"/>
    <position name="hold" tendon="shortest" kp="10" kv="1" gear="0.5"/>
    <velocity name="reel" tendon="threaded" kv="2"/>
  </actuator>
</mujoco>
