"""A model that was read needs none of its files any more."""

import io
import shutil
import struct
import tempfile

import mujoco
import numpy as np
import pytest
from PIL import Image

from safeshift.core.errors import InputError
from safeshift.runs import archive
from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.model_files import compiled

ROBOT = """<mujoco>{head}<worldbody><body name="arm"><joint name="j"/><geom size="0.1"/>{parts}</body></worldbody>
<actuator><motor joint="j" ctrlrange="-1 1"/></actuator></mujoco>"""
GEOM, OTHER_GEOM = '<geom type="mesh" mesh="m"/>', '<geom type="mesh" mesh="n"/>'
ATTACH = '<attach model="tool" body="tool" prefix="tool"/>'
Image.new("RGB", (1, 1), "red").save(PICTURE := io.BytesIO(), "png")
TEXTURE = PICTURE.getvalue()
HEIGHTS = struct.pack("2i4f", 2, 2, 0, 1, 0.5, 0)
SKIN = struct.pack(
    "4i9f3i40s7f4i3f", 3, 0, 1, 1, *np.eye(3).ravel(), 0, 1, 2, b"arm", 0, 0, 0, 1, 0, 0, 0, 3, 0, 1, 2, 1, 1, 1
)


def tetrahedron(size):
    return f"v 0 0 0\nv {size} 0 0\nv 0 {size} 0\nv 0 0 {size}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


SMALL, LARGE = tetrahedron(0.1), tetrahedron(0.3)


def mesh(file, name="m"):
    return f'<asset><mesh name="{name}" file="{file}"/></asset>'


def include(file):
    return f'<include file="{file}"/>'


def document(content):
    return f"<mujoco>{content}</mujoco>"


def tool(head):
    return document(f'{head}<worldbody><body name="tool">{GEOM}</body></worldbody>')


TOOL = '<asset><model name="tool" file="tool/tool.xml"/></asset>'
# The head of the model, the parts of its body, and the other files. HOME stands for the model's folder.
LAYOUTS = {
    "plain": (mesh("a/m.obj"), GEOM, {"a/m.obj": SMALL}),
    "above": (mesh("../a/m.obj"), GEOM, {"../a/m.obj": SMALL}),
    "beside an include": (include("a/a.xml"), GEOM, {"a/a.xml": document(mesh("m.obj")), "a/m.obj": SMALL}),
    "nested includes": (
        include("a/a.xml"),
        GEOM,
        {"a/a.xml": document(include("b/b.inc")), "a/b/b.inc": document(mesh("c/m.obj")), "a/b/c/m.obj": SMALL},
    ),
    "namesakes": (mesh("a/m.obj") + mesh("b/m.obj", "n"), GEOM + OTHER_GEOM, {"a/m.obj": SMALL, "b/m.obj": LARGE}),
    "namesakes beside includes": (
        include("a/part.xml") + include("b/part.xml"),
        GEOM + OTHER_GEOM,
        {
            "a/part.xml": document(mesh("m.obj")),
            "b/part.xml": document(mesh("m.obj", "n")),
            "a/m.obj": SMALL,
            "b/m.obj": LARGE,
        },
    ),
    "namesakes included by includes": (
        include("a/a.xml") + include("b/b.xml"),
        GEOM + OTHER_GEOM,
        {
            "a/a.xml": document(include("assets.xml")),
            "b/b.xml": document(include("assets.xml")),
            "a/assets.xml": document(mesh("m.obj")),
            "b/assets.xml": document(mesh("n.obj", "n")),
            "a/m.obj": SMALL,
            "b/n.obj": LARGE,
        },
    ),
    "strippath": ('<compiler strippath="true" meshdir="a"/>' + mesh("C:\\cad\\m.obj"), GEOM, {"a/m.obj": SMALL}),
    "meshdir in an include": (
        include("a/a.xml") + mesh("m.obj"),
        GEOM,
        {"a/a.xml": document('<compiler meshdir="b"/>'), "b/m.obj": SMALL, "m.obj": LARGE},
    ),
    "absolute files": (
        include("HOME/a/a.xml") + mesh("HOME/../b/m.obj", "n"),
        GEOM + OTHER_GEOM,
        {"a/a.xml": document(mesh("m.obj")), "a/m.obj": SMALL, "../b/m.obj": LARGE},
    ),
    "absolute meshdir": (
        '<compiler meshdir="HOME/a"/>' + mesh("m.obj") + mesh("b/m.obj", "n"),
        GEOM + OTHER_GEOM,
        {"a/m.obj": SMALL, "a/b/m.obj": LARGE},
    ),
    "attached": (
        TOOL + mesh("m.obj"),
        GEOM + ATTACH,
        {"tool/tool.xml": tool('<compiler meshdir="a"/>' + mesh("m.obj")), "tool/a/m.obj": SMALL, "m.obj": LARGE},
    ),
    "attached with its own compiler": (
        TOOL,
        ATTACH,
        {"tool/tool.xml": tool('<compiler angle="radian" boundmass="2"/>' + mesh("m.obj")), "tool/m.obj": SMALL},
    ),
    "attached with an include": (
        TOOL,
        ATTACH,
        {"tool/tool.xml": tool(include("a/a.xml")), "tool/a/a.xml": document(mesh("m.obj")), "tool/a/m.obj": SMALL},
    ),
    "textures, heights and skins": (
        '<compiler assetdir="a" texturedir="t"/><asset><texture name="t" type="cube" fileup="up.png" fileleft="l.png"/>'
        '<hfield name="h" file="h.bin" size="1 1 1 1"/></asset><deformable><skin file="s.skn"/></deformable>',
        "",
        {"t/up.png": TEXTURE, "t/l.png": TEXTURE, "a/h.bin": HEIGHTS, "a/s.skn": SKIN},
    ),
    "flex": (
        '<compiler meshdir="a"/>',
        '<flexcomp name="f" type="mesh" file="m.obj" rigid="true"/>',
        {"a/m.obj": SMALL},
    ),
    "loose XML": (f"<!-- a -- b {mesh('gone.obj')} -->" + mesh("m.obj").replace('"', "'"), GEOM, {"m.obj": SMALL}),
}


def write_model(home, head, parts, files, name="robot.xml"):
    for path, content in {name: ROBOT.format(head=head, parts=parts), **files}.items():
        home.mkdir(parents=True, exist_ok=True)
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        data = content.replace("HOME", str(home)).encode() if isinstance(content, str) else content
        (home / path).write_bytes(data)
    return home / name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stored_model_is_whole_without_its_files(layout, tmp_path, monkeypatch):
    file = write_model(tmp_path / "project/model", *LAYOUTS[layout])
    original = mujoco.MjModel.from_xml_path(str(file))
    monkeypatch.chdir(file.parent)
    (tmp_path / "stored").write_bytes(archive.encode(read_mjcf(file.relative_to(file.parent))))
    # In a folder with a namesake, which must not be taken for the model's own.
    (tmp_path / "m.obj").write_text(tetrahedron(0.7))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(tmp_path / "project")
    mujoco.mj_clearCache(mujoco.mj_getCache())
    model = archive.read(tmp_path / "stored").model
    for field in ("body_mass", "mesh_vert", "tex_data", "hfield_data", "skin_vert", "flex_vert"):
        np.testing.assert_array_equal(getattr(model, field), getattr(original, field))


@pytest.mark.parametrize("name", ["robot.mjcf", "ROBOT.XML", "robot", "robot.xml.txt"])
def test_a_model_is_read_whatever_its_suffix(name, tmp_path):
    assert read_mjcf(write_model(tmp_path, *LAYOUTS["nested includes"], name)).model.nmesh == 1


@pytest.mark.parametrize(
    ("head", "message"), [(mesh("a/m.obj"), r"robot\.mjcf: .*a/m\.obj"), ("\n\n<bogus/>", r"robot\.mjcf: .*line 3")]
)
def test_a_fault_in_a_model_is_named(head, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_mjcf(write_model(tmp_path, head, GEOM, {"m.obj": SMALL}, "robot.mjcf"))


@pytest.mark.parametrize("name", ["model.xml", "robot.xml"])
def test_a_model_is_read_from_an_archive(name, tmp_path):
    file = write_model(tmp_path / "robot", *LAYOUTS["namesakes beside includes"], name)
    shutil.move(shutil.make_archive(tmp_path / "robot", "zip", tmp_path, "robot"), tmp_path / "robot.mjz")
    masses = mujoco.MjModel.from_xml_path(str(file)).body_mass
    np.testing.assert_allclose(read_mjcf(tmp_path / "robot.mjz").model.body_mass, masses)
    with pytest.raises(InputError, match=r"other\.mjz: the archive holds none of model\.xml"):
        read_mjcf(shutil.move(tmp_path / "robot.mjz", tmp_path / "other.mjz"))


def test_a_compiled_model_is_refused_with_the_reason(tmp_path):
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_string(ROBOT.format(head="", parts="")), str(tmp_path / "robot.mjb"))
    with pytest.raises(InputError, match=r"robot\.mjb: a compiled model"):
        read_mjcf(tmp_path / "robot.mjb")


def test_stored_files_are_written_only_to_a_folder_that_goes(tmp_path, monkeypatch):
    (scratch := tmp_path / "a/b/c").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    names = ["../../../m.obj", "x/../../../../../m.obj", f"{tmp_path}/m.obj"]
    model = compiled(ROBOT.format(head=mesh(names[0]), parts=GEOM), dict.fromkeys(names, SMALL.encode()))
    assert model.nmesh == 1
    assert not list(tmp_path.rglob("*.*"))
