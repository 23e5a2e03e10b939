"""Small file helpers that fail with a user's error, or not at all."""

import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from marketplace.errors import InputError, explain

M = TypeVar("M", bound=BaseModel)


def write_whole(path: Path, content: str | bytes, mode: int = 0o644, sync: bool = True) -> None:
    """Replace `path` in one step: a crash leaves the old file or the new one, never half.

    Without `sync`, a power cut may leave neither.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    with os.fdopen(handle, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        if sync:
            os.fsync(handle)
    os.chmod(draft, mode)
    os.replace(draft, path)


def sync_folder(folder: Path) -> None:
    """A new file survives a power cut only if its name does."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def read_yaml(path: Path, loader: Any = yaml.SafeLoader) -> dict[Any, Any]:
    """A key that appears twice is refused, where PyYAML would let the last one win."""

    class Strict(loader):
        def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
            node, seen = super().compose_mapping_node(anchor), set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(f"{path}, line {line}: '{key.value}' appears twice; keep one")
                seen.add(key.value)
            return node

    try:
        content = yaml.load(path.read_bytes(), Strict)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold lines of the form 'name: value'")
    return content or {}


def read_model(path: Path, model: type[M]) -> M:
    """Read a YAML file into a pydantic model."""
    try:
        return model.model_validate(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, 'entry')}") from None


def read_record(path: Path, model: type[M]) -> M:
    """Read a JSON file that this program wrote."""
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or too new: {explain(error, 'field')}") from None


def write_model(path: Path, model: BaseModel) -> None:
    content = model.model_dump(mode="json", exclude_none=True)
    write_whole(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def user_folder(variable: str, fallback: str) -> Path:
    """This program's folder under one of the XDG base directories."""
    return Path(os.environ.get(variable) or Path.home() / fallback) / "fedmarket"


def file_name(party: str) -> str:
    """A party's name as one part of a path. Only a slash and a leading dot need escaping."""
    name = party.replace("/", "%2F")
    return "%2E" + name[1:] if name.startswith(".") else name


def owner_of(name: str) -> str:
    return name.replace("%2F", "/").replace("%2E", ".")
