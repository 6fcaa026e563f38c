<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>
  <default>
    <joint armature="0.05" damping="0.5"/>
    <geom type="capsule" size="0.035" contype="0" conaffinity="0"/>
    <position kp="200" kv="12" forcerange="-60 60" inheritrange="1"/>
  </default>
  <worldbody>
    <body name="turret">
      <joint name="pan" axis="0 0 1" range="-3 3"/>
      <geom fromto="0 0 0 0 0 0.3" mass="2"/>
      <body name="upper" pos="0 0 0.3">
        <joint name="shoulder" axis="0 -1 0" range="-0.5 2.5"/>
        <geom fromto="0 0 0 0.4 0 0" mass="1.5"/>
        <body name="fore" pos="0.4 0 0">
          <joint name="elbow" axis="0 -1 0" range="-2.6 2.6"/>
          <geom fromto="0 0 0 0.3 0 0" mass="1"/>
          <body name="hand" pos="0.3 0 0">
            <joint name="wrist" axis="0 -1 0" range="-2 2"/>
            <geom fromto="0 0 0 0.12 0 0" mass="0.3"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="pan" joint="pan"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist" kp="60" kv="3"/>
  </actuator>
</mujoco>
