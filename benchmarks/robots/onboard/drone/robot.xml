<mujoco model="drone">
  <option timestep="0.005"/>
  <default>
    <motor ctrlrange="0 6"/>
  </default>
  <worldbody>
    <geom type="plane" size="20 20 0.1"/>
    <body name="frame" pos="0 0 5">
      <freejoint name="base"/>
      <site name="imu"/>
      <geom type="box" size="0.12 0.12 0.02" mass="0.9"/>
      <site name="front_left" pos="0.14 0.14 0"/>
      <site name="front_right" pos="0.14 -0.14 0"/>
      <site name="back_right" pos="-0.14 -0.14 0"/>
      <site name="back_left" pos="-0.14 0.14 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="front_left" site="front_left" gear="0 0 1 0 0 0.02"/>
    <motor name="front_right" site="front_right" gear="0 0 1 0 0 -0.02"/>
    <motor name="back_right" site="back_right" gear="0 0 1 0 0 0.02"/>
    <motor name="back_left" site="back_left" gear="0 0 1 0 0 -0.02"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu"/>
    <framequat name="orientation" objtype="site" objname="imu"/>
    <!-- Optical flow and a rangefinder, as one velocity in the frame of the body. -->
    <velocimeter name="flow" site="imu"/>
  </sensor>
</mujoco>
