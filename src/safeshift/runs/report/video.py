"""An episode as an animated picture."""

import base64
import copy
import io
import os
import sys

import mujoco
import numpy as np
from PIL import Image

from safeshift.core.errors import InputError
from safeshift.sims.mujoco import MujocoSimulator

FRAME_SECONDS = 0.05
MOST_FRAMES = 300
HEIGHT, WIDTH = 300, 480


def video_of(simulator: MujocoSimulator, states: np.ndarray) -> str:
    """A data URL. The camera follows when the robot's centre of mass strays."""
    model, frames = copy.copy(simulator.model), []
    model.vis.global_.offheight, model.vis.global_.offwidth = HEIGHT, WIDTH
    if not model.nlight:  # the headlight alone leaves a model nearly black
        model.vis.headlight.ambient[:] = 0.6
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    stride = max(round(FRAME_SECONDS / simulator.control_period), 1)
    if sys.platform == "linux" and not (os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY")):
        raise InputError("a video needs a renderer; with no screen, install OSMesa and set MUJOCO_GL=osmesa")
    try:
        with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
            for state in states[::stride][:MOST_FRAMES]:
                data.qpos[:] = state[: model.nq]
                mujoco.mj_forward(model, data)
                away = data.subtree_com[0] - camera.lookat
                camera.lookat[:] += away * max(1 - 0.3 * model.stat.extent / (np.linalg.norm(away) + 1e-9), 0)
                renderer.update_scene(data, camera)
                frames.append(Image.fromarray(renderer.render()))
    except (mujoco.FatalError, RuntimeError, AttributeError) as error:
        raise InputError(f"a video needs a renderer, and MuJoCo's did not start: {error}") from error
    content, milliseconds = io.BytesIO(), round(1000 * stride * simulator.control_period)
    frames[0].save(content, "webp", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"
