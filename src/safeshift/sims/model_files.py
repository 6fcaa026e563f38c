"""Finding the files that an MJCF model names, and compiling it from copies of them.

MuJoCo's own list of them misses some: a mesh beside an included file, or one that `strippath` finds. Its archive
writer finds them all, but rounds the model's numbers and loses an attached model's compiler settings.
"""

import os
import re
from collections.abc import Callable, Mapping
from html.parser import HTMLParser
from itertools import product
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import mujoco

FOLDER_KEYS = ("assetdir", "meshdir", "texturedir")
NESTING_TAGS = ("include", "model")
BEFORE_ABSOLUTE_PATH = re.compile(rb"""(\s(?:file\w*|\w+dir)\s*=\s*["'])(?:[A-Za-z]:)?(?=[/\\])""")


class _Mentions(HTMLParser):
    """Not an XML parser, which would refuse much that MuJoCo reads, such as `--` in a comment."""

    def __init__(self) -> None:
        super().__init__()
        self.folders, self.documents, self.assets = {""}, set[str](), set[str]()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for key, value in attrs:
            name = (value or "").replace("\\", "/")
            if key in FOLDER_KEYS:
                self.folders.add(name)
            elif key.startswith("file"):
                (self.documents if tag in NESTING_TAGS else self.assets).update([name, PurePosixPath(name).name])


def files_named_by(model: Path) -> dict[str, Path]:
    """Each file that lies in any place where MuJoCo may look, by the path that it would ask for.

    Those paths are from the model's folder, unless the model gives absolute ones.
    """
    mentions, homes = _Mentions(), {""}

    def existing(folders: set[str], names: set[str]) -> dict[str, Path]:
        paths = {Path(os.path.normpath(Path(*parts))) for parts in product(homes, folders, names)}
        return {path.as_posix(): model.parent / path for path in sorted(paths) if (model.parent / path).is_file()}

    documents: dict[str, Path] = {}
    unread = {model.name: model}
    while unread:
        for name, file in unread.items():
            mentions.feed(file.read_text(encoding="utf-8", errors="replace"))
            mentions.reset()  # of the parser alone, which may have stopped within a tag
            homes.add(str(Path(name).parent))
        documents |= unread
        read = {file.resolve() for file in documents.values()}
        found = existing({""}, mentions.documents)
        unread = {name: file for name, file in found.items() if file.resolve() not in read}
    return found | existing(mentions.folders, mentions.assets)


def compiled(
    text: str, files: Mapping[str, bytes], edit: Callable[[mujoco.MjSpec], None] | None = None
) -> mujoco.MjModel:
    # MuJoCo tries several places for a file. In memory, any file of that name answers the first try.
    if edit or len({Path(name).name.lower() for name in files}) < len(files):
        with TemporaryDirectory() as folder:
            spec = parsed(text, files, Path(folder))
            if edit:
                edit(spec)
            return spec.compile()
    with mujoco.MjVfs() as memory:
        for name, content in files.items():
            memory[name] = content
        return mujoco.MjModel.from_xml_string(text, vfs=memory)


def parsed(text: str, files: Mapping[str, bytes], folder: Path) -> mujoco.MjSpec:
    """It reads its files from copies within `folder`, whenever it is compiled."""
    return mujoco.MjSpec.from_file(str(_laid_out(text, files, folder)))


def _laid_out(text: str, files: Mapping[str, bytes], folder: Path) -> Path:
    """Writes the model and its files within `folder`, wherever their paths lead. Gives the model's path."""
    paths = {Path(os.path.normpath(name)): content for name, content in files.items()}
    home = folder.joinpath("relative", *["down"] * max((path.parts.count("..") for path in paths), default=0))
    model, root = Path(f"{folder.name}.xml"), folder / "absolute"
    any_absolute = any(path.anchor for path in paths)
    home.mkdir(parents=True)
    for path, content in (paths | {model: text.encode()}).items():
        place = root / path.relative_to(path.anchor) if path.anchor else home / path
        place.parent.mkdir(parents=True, exist_ok=True)
        if any_absolute:
            content = BEFORE_ABSOLUTE_PATH.sub(lambda match: match[1] + root.as_posix().encode(), content)
        place.write_bytes(content)
    return home / model
