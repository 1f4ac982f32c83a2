"""Which of a user's files make which task, from their names alone."""

import re
from dataclasses import dataclass
from pathlib import Path

from art_cl.data.labels import natural_key
from art_cl.data.limits import MAX_TASKS
from art_cl.data.readers import PARTS
from art_cl.errors import InputError

IMAGE_SUFFIXES = {
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
_KINDS = {".npz": "arrays", **dict.fromkeys((".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES), "tables")}
_NEVER_READ = {".npy", ".gz", ".zip", ".pkl", ".pickle", ".pt", ".pth", ".h5", ".mat", *IMAGE_SUFFIXES}
_LITTER = ("__macosx", "__pycache__", "~$", "thumbs.db", "desktop.ini")
_FOLDERS_OF_TOOLS = re.compile(
    r"\.(_.*|git|hg|svn|dvc|idea|vscode|venv|cache|.*_cache|ipynb_checkpoints|appledouble|trash.*|@?_*thumb.*"
    r"|fseventsd|spotlight.*|temporaryitems|picasaoriginals|stversions|stfolder|snapshots?)"
)


@dataclass(frozen=True)
class Layout:
    """For each task by name, the file or the folder of classes of each part. `kind` is arrays, tables or images."""

    kind: str
    tasks: dict[str, dict[str, Path]]
    left_out: tuple[Path, ...] = ()
    needs_training: bool = True


def entries(folder: Path, of_classes: bool = False) -> list[Path]:
    """A folder's content in natural order, without what systems and editors leave behind.

    Among folders `of_classes` a name may begin with a dot, as `.NET` does.
    """

    def is_content(path: Path) -> bool:
        name = path.name.casefold()
        if name.startswith("."):
            return of_classes and path.is_dir() and not _FOLDERS_OF_TOOLS.fullmatch(name)
        return not name.startswith(_LITTER)

    try:
        listed = list(filter(is_content, folder.iterdir()))
    except OSError as error:
        raise InputError(f"{folder} cannot be read ({error.strerror}).") from error
    return sorted(listed, key=lambda path: (natural_key(path.stem), natural_key(path.name), path.name))


def is_image(path: Path) -> bool:
    return path.suffix.casefold() in IMAGE_SUFFIXES and not path.is_dir()


def is_table(path: Path) -> bool:
    return _KINDS.get(path.suffix.casefold()) == "tables"


def find_layout(path: Path, needs_training: bool = True) -> Layout:
    if not path.is_dir():
        if path.suffix.casefold() in _NEVER_READ:
            raise InputError(
                f"{path} is of a kind that is not read; give a table, an .npz, or a folder of images or .npy files."
            )
        kind = "images" if _is_parquet_of_images(path) else _KINDS.get(path.suffix.casefold(), "tables")
        return Layout(kind, {path.name: {"train": path}}, (), needs_training)
    listed = entries(path)
    found = _candidates(path, listed)
    if "arrays" in found and "images" in found:
        raise InputError(f"{path} holds both {found['arrays'][0].name} and images; keep one kind.")
    if not found:
        raise InputError(
            f"{path} holds no task: no .npz or .npy files, no table, and no folder like TASK/CLASS/image.png."
        )
    kind, sources = next(iter(found.items()))
    kind = "images" if all(map(_is_parquet_of_images, sources)) else kind
    tasks = _grouped(sources, path, needs_training)
    if len(tasks) > MAX_TASKS:
        raise InputError(f"{path} holds more than {MAX_TASKS:,} tasks.")
    used = {*sources, *(source.parent for source in sources)}
    beside = [entry for folder in dict.fromkeys([path, *(one.parent for one in sources)]) for entry in entries(folder)]
    left_out = () if sources == [path] else tuple(entry for entry in beside if entry not in used)
    return Layout(kind, tasks, left_out, needs_training)


def _candidates(root: Path, listed: list[Path]) -> dict[str, list[Path]]:
    """The files, or folders of classes, of each kind; the kind that tasks are likeliest to be comes first."""
    inner = [part for folder in listed if folder.is_dir() for part in entries(folder) if part.stem.casefold() in PARTS]
    files = [path for path in (*listed, *inner) if path.is_file()]
    found = {
        "arrays": [path for path in files if path.suffix.casefold() == ".npz"],
        "images": _image_folders(listed),
        "tables": list(filter(is_table, files)),
    }
    if not (found["arrays"] or found["images"]) and _holds_classes(root, least=2 if found["tables"] else 1):
        found["images"] = [root]
    if not any(found.values()):
        found["arrays"] = [root] if npy_files(root) else list(filter(npy_files, (*listed, *inner)))
    return {kind: paths for kind, paths in found.items() if paths}


def npy_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.casefold() == ".npy"] if folder.is_dir() else []


def _is_parquet_of_images(path: Path) -> bool:
    if path.suffix.casefold() != ".parquet":
        return False
    from art_cl.data.readers.parquet_images import image_column  # pyarrow takes a while to import

    return image_column(path) is not None


def _image_folders(listed: list[Path]) -> list[Path]:
    whole, parts = [], []
    for folder in filter(Path.is_dir, listed):
        if own := [part for part in entries(folder) if part.name.casefold() in PARTS and _holds_classes(part)]:
            parts += own
        elif _holds_classes(folder) and not any(map(is_image, entries(folder))):
            whole.append(folder)
    if parts and whole:
        raise InputError(f"{whole[0]} has no train folder, unlike the other tasks.")
    return parts or whole


def _holds_classes(folder: Path, least: int = 1) -> bool:
    classes = filter(Path.is_dir, entries(folder, of_classes=True)) if folder.is_dir() else ()
    return sum(any(map(is_image, one.iterdir())) for one in classes) >= least


def _grouped(sources: list[Path], root: Path, needs_training: bool) -> dict[str, dict[str, Path]]:
    """`task1_train.npz`, `test-task1.npz` and `task1/val` are parts of one task."""
    tasks: dict[str, dict[str, Path]] = {}
    for source in sources:
        own = source.relative_to(root) if source.is_dir() else source.relative_to(root).with_suffix("")
        words = re.findall(r"[^\W\d_]+|\d+", str(own).casefold())
        marks = [i for i, word in enumerate(words) if word in PARTS]
        part = PARTS[words.pop(marks[-1])] if marks else "train"
        task = tasks.setdefault(" ".join(words), {})
        if part in task:
            raise InputError(f"{task[part]} and {source} both look like the {part} rows of one task; keep one.")
        task[part] = source
    for task in tasks.values():
        if needs_training and "train" not in task:
            raise InputError(f"{next(iter(task.values()))} has no training rows beside it, in a part called train.")
    ordered = sorted(tasks.items(), key=lambda item: natural_key(item[0]))
    return {str(task.get("train", min(task.values())).relative_to(root)): task for _, task in ordered}
