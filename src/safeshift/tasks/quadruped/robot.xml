<!-- A quadruped of 12.5 kg, with about the masses and lengths of a Unitree Go1. x is forward and y is to the left. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <!-- Three steps to a control period of 0.02 s. -->
  <option timestep="0.006666666666666667" integrator="implicitfast" cone="pyramidal">
    <flag warmstart="disable"/>
  </option>

  <default>
    <!-- Only the feet collide, and only with the floor: contacts are most of a step's cost. -->
    <geom contype="0" conaffinity="0" friction="0.8" rgba="0.35 0.38 0.42 1"/>
    <joint axis="0 1 0" damping="0.5" armature="0.01"/>
    <position kp="35" forcerange="-24 24"/>
    <default class="abduction">
      <joint axis="1 0 0" range="-0.8 0.8"/>
      <position ctrlrange="-0.8 0.8"/>
    </default>
    <default class="hip">
      <joint range="-0.6 2.2"/>
      <position ctrlrange="-0.6 2.2"/>
    </default>
    <default class="knee">
      <joint range="-2.7 -0.6"/>
      <position ctrlrange="-2.7 -0.6" forcerange="-35 35"/>
    </default>
    <default class="housing">
      <geom type="cylinder" size="0.045 0.02" zaxis="0 1 0" mass="0.65"/>
    </default>
    <default class="knee_motor">
      <geom type="cylinder" size="0.045 0.02" zaxis="0 1 0" mass="0.7"/>
    </default>
    <default class="thigh">
      <geom type="capsule" size="0.018" fromto="0 0 0 0 0 -0.21" mass="0.3"/>
    </default>
    <default class="shank">
      <geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.21" mass="0.14"/>
    </default>
    <default class="foot">
      <geom size="0.022" pos="0 0 -0.21" mass="0.06" contype="1" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.1" conaffinity="1" rgba="0.85 0.85 0.82 1"/>
    <body name="trunk" pos="0 0 0.3">
      <freejoint name="base"/>
      <geom type="box" size="0.17 0.08 0.05" mass="5.1" rgba="0.2 0.45 0.7 1"/>
      <site name="imu"/>
      <body name="front_left_hip" pos="0.19 0.05 0">
        <joint name="front_left_abduction" class="abduction"/>
        <geom class="housing"/>
        <body name="front_left_thigh" pos="0 0.08 0">
          <joint name="front_left_hip" class="hip"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="front_left_shank" pos="0 0 -0.21">
            <joint name="front_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.05 0">
        <joint name="front_right_abduction" class="abduction"/>
        <geom class="housing"/>
        <body name="front_right_thigh" pos="0 -0.08 0">
          <joint name="front_right_hip" class="hip"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="front_right_shank" pos="0 0 -0.21">
            <joint name="front_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_left_hip" pos="-0.19 0.05 0">
        <joint name="rear_left_abduction" class="abduction"/>
        <geom class="housing"/>
        <body name="rear_left_thigh" pos="0 0.08 0">
          <joint name="rear_left_hip" class="hip"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="rear_left_shank" pos="0 0 -0.21">
            <joint name="rear_left_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="rear_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="rear_right_hip" pos="-0.19 -0.05 0">
        <joint name="rear_right_abduction" class="abduction"/>
        <geom class="housing"/>
        <body name="rear_right_thigh" pos="0 -0.08 0">
          <joint name="rear_right_hip" class="hip"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="rear_right_shank" pos="0 0 -0.21">
            <joint name="rear_right_knee" class="knee"/>
            <geom class="shank"/>
            <geom name="rear_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_left_abduction" joint="front_left_abduction" class="abduction"/>
    <position name="front_left_hip" joint="front_left_hip" class="hip"/>
    <position name="front_left_knee" joint="front_left_knee" class="knee"/>
    <position name="front_right_abduction" joint="front_right_abduction" class="abduction"/>
    <position name="front_right_hip" joint="front_right_hip" class="hip"/>
    <position name="front_right_knee" joint="front_right_knee" class="knee"/>
    <position name="rear_left_abduction" joint="rear_left_abduction" class="abduction"/>
    <position name="rear_left_hip" joint="rear_left_hip" class="hip"/>
    <position name="rear_left_knee" joint="rear_left_knee" class="knee"/>
    <position name="rear_right_abduction" joint="rear_right_abduction" class="abduction"/>
    <position name="rear_right_hip" joint="rear_right_hip" class="hip"/>
    <position name="rear_right_knee" joint="rear_right_knee" class="knee"/>
  </actuator>

  <sensor>
    <gyro name="gyro" site="imu"/>
    <accelerometer name="accelerometer" site="imu"/>
    <framequat name="orientation" objtype="site" objname="imu"/>
    <velocimeter name="local_linvel" site="imu"/>
    <framepos name="position" objtype="site" objname="imu"/>
  </sensor>

  <keyframe>
    <key name="home"
         qpos="0 0 0.311  1 0 0 0  0 0.95 -1.6  0 0.95 -1.6  0 0.95 -1.6  0 0.95 -1.6"
         ctrl="0 0.95 -1.6  0 0.95 -1.6  0 0.95 -1.6  0 0.95 -1.6"/>
  </keyframe>
</mujoco>
