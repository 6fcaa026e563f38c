<mujoco model="dog">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" range="-1 1" damping="0.1" armature="0.005"/>
    <geom type="capsule" size="0.015" contype="1" conaffinity="0"/>
    <position kp="12" kv="0.2" ctrlrange="-0.9 0.9" forcerange="-5 5"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <body name="trunk" pos="0 0 0.215">
      <freejoint/>
      <geom type="box" size="0.17 0.07 0.03" mass="2"/>
      <body name="front_left_thigh" pos="0.15 0.1 0">
        <joint name="front_left_hip"/>
        <geom fromto="0 0 0 -0.05 0 -0.1" mass="0.15"/>
        <body name="front_left_shin" pos="-0.05 0 -0.1">
          <joint name="front_left_knee"/>
          <geom fromto="0 0 0 0.05 0 -0.1" mass="0.08"/>
        </body>
      </body>
      <body name="front_right_thigh" pos="0.15 -0.1 0">
        <joint name="front_right_hip"/>
        <geom fromto="0 0 0 -0.05 0 -0.1" mass="0.15"/>
        <body name="front_right_shin" pos="-0.05 0 -0.1">
          <joint name="front_right_knee"/>
          <geom fromto="0 0 0 0.05 0 -0.1" mass="0.08"/>
        </body>
      </body>
      <body name="rear_left_thigh" pos="-0.15 0.1 0">
        <joint name="rear_left_hip"/>
        <geom fromto="0 0 0 -0.05 0 -0.1" mass="0.15"/>
        <body name="rear_left_shin" pos="-0.05 0 -0.1">
          <joint name="rear_left_knee"/>
          <geom fromto="0 0 0 0.05 0 -0.1" mass="0.08"/>
        </body>
      </body>
      <body name="rear_right_thigh" pos="-0.15 -0.1 0">
        <joint name="rear_right_hip"/>
        <geom fromto="0 0 0 -0.05 0 -0.1" mass="0.15"/>
        <body name="rear_right_shin" pos="-0.05 0 -0.1">
          <joint name="rear_right_knee"/>
          <geom fromto="0 0 0 0.05 0 -0.1" mass="0.08"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="rear_left_hip" joint="rear_left_hip"/>
    <position name="rear_left_knee" joint="rear_left_knee"/>
    <position name="rear_right_hip" joint="rear_right_hip"/>
    <position name="rear_right_knee" joint="rear_right_knee"/>
  </actuator>
</mujoco>
