<mujoco model="waiter">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint damping="0.3" armature="0.02"/>
    <geom type="capsule" size="0.02" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="upper" pos="0 0 0.5">
      <joint name="shoulder" axis="0 0 1" range="-2 2"/>
      <geom fromto="0 0 0 0.3 0 0" mass="1.2"/>
      <body name="fore" pos="0.3 0 0">
        <joint name="elbow" axis="0 0 1" range="-2.4 2.4"/>
        <geom fromto="0 0 0 0.25 0 0" mass="0.8"/>
        <body name="ring" pos="0.25 0 0">
          <joint name="swing_x" axis="1 0 0" damping="0.001" armature="0"/>
          <joint name="swing_y" axis="0 1 0" damping="0.001" armature="0"/>
          <geom name="cup" type="sphere" size="0.04" pos="0 0 -0.2" mass="0.3"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="40" kv="4" ctrlrange="-2 2"/>
    <position name="elbow" joint="elbow" kp="20" kv="1.5" ctrlrange="-2.4 2.4"/>
  </actuator>
</mujoco>
