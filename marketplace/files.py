"""Small file helpers that fail with a user's error, or not at all."""

import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from marketplace.errors import InputError, explain

M = TypeVar("M", bound=BaseModel)


def write_whole(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Replace `path` in one step: a crash leaves the old file or the new one, never half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    with os.fdopen(handle, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    os.chmod(draft, mode)
    os.replace(draft, path)


def read_yaml(path: Path, loader: Any = yaml.SafeLoader) -> dict[Any, Any]:
    try:
        content = yaml.load(path.read_bytes(), loader)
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
