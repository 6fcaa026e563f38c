<mujoco model="scara">
  <compiler angle="radian"/>
  <option timestep="0.004"/>
  <default>
    <geom type="capsule" size="0.03" contype="0" conaffinity="0"/>
    <position inheritrange="1"/>
  </default>
  <worldbody>
    <body name="inner" pos="0 0 0.4">
      <joint name="base" axis="0 0 1" range="-2.5 2.5" damping="3" armature="0.05"/>
      <geom fromto="0 0 0 0.35 0 0" mass="2"/>
      <body name="outer" pos="0.35 0 0">
        <joint name="elbow" axis="0 0 1" range="-2.5 2.5" damping="1.5" armature="0.03"/>
        <geom fromto="0 0 0 0.3 0 0" mass="1"/>
        <body name="quill" pos="0.3 0 0">
          <joint name="lift" type="slide" axis="0 0 1" range="-0.3 0" damping="40"/>
          <geom fromto="0 0 0 0 0 -0.1" mass="0.5"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="base" joint="base" kp="40"/>
    <position name="elbow" joint="elbow" kp="20"/>
    <position name="lift" joint="lift" kp="600"/>
  </actuator>
</mujoco>
